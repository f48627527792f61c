#include "preload.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace explorer_runtime {
namespace {

// As in "NAME:SECRET NAME:SECRET", the innermost command first. Each name is that of an abstract socket. Never freed.
const char *collectors = "";

void send_to(const std::string &name, std::string message, int file) {
    sockaddr_un address{AF_UNIX, {}};
    const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    iovec data{message.data(), message.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
    msghdr whole{};
    whole.msg_name = &address;
    whole.msg_namelen = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    whole.msg_iov = &data;
    whole.msg_iovlen = 1;
    if (file >= 0) {
        whole.msg_control = control.data();
        whole.msg_controllen = control.size();
        *CMSG_FIRSTHDR(&whole) = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&whole)), &file, sizeof file);
    }
    const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0) return;
    sendmsg(sender, &whole, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(sender);
}

}  // namespace

bool set_collectors(const char *addresses) {
    if (const char *kept = addresses != nullptr ? strdup(addresses) : nullptr) collectors = kept;
    return addresses != nullptr;
}

void tell_collectors(const char *kind, const std::string &text, int file) {
    const std::string all = collectors;
    for (std::size_t first = 0, end = 0; first < all.size(); first = end + 1) {
        end = std::min(all.find(' ', first), all.size());
        const std::string each = all.substr(first, end - first);
        std::string message = each + (first == 0 ? " own " : " nested ");
        send_to(each.substr(0, each.find(':')), message.append(kind).append(" ").append(text), file);
    }
}

}  // namespace explorer_runtime
