// A stream's capture, and the order of the nodes in its graph.
#pragma once

#include "cuda.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <vector>

namespace explorer_runtime {

using Nodes = std::vector<Handle>;

struct Capture {
    enum Status : int { none, active, invalid };

    Handle stream = nullptr;
    int status = none;
    std::uint64_t id = 0;
    Handle graph = nullptr;

    static Capture of(const Api &api, Handle stream) {
        Capture found{stream};
        if (api.capture_info(stream, &found.status, &found.id, &found.graph, nullptr, nullptr) != 0)
            found.status = invalid;
        return found;
    }

    // The nodes that the stream's next node will depend on; nothing if the driver does not tell.
    [[nodiscard]] std::optional<Nodes> frontier(const Api &api) const {
        const Handle *nodes = nullptr;
        std::size_t count = 0;
        int now = none;
        if (api.capture_info(stream, &now, nullptr, nullptr, &nodes, &count) != 0 || now != active) return std::nullopt;
        return Nodes(nodes, nodes + count);
    }
};

// Empty if the driver does not tell. The older query refuses a node that has a programmatic dependency.
inline Nodes dependencies_of(const Api &api, Handle node) {
    const auto ask = [&](Handle *nodes, std::uint64_t *edges, std::size_t &count) {
        return api.node_edges != nullptr ? api.node_edges(node, nodes, edges, &count)
                                         : api.node_dependencies(node, nodes, &count);
    };
    std::size_t count = 0;
    if (ask(nullptr, nullptr, count) != 0 || count == 0) return {};
    Nodes found(count);
    std::vector<std::uint64_t> edges(count);
    return ask(found.data(), edges.data(), count) == 0 ? found : Nodes{};
}

// The index of a set whose nodes all run before whatever depends on `frontier`. The search goes backwards breadth
// first and stops at the nearest such set, so along a chain of calls it visits each node about once.
inline std::optional<std::size_t> find_preceding(const Api &api, Nodes frontier, const std::vector<Nodes> &sets) {
    std::unordered_set<Handle> seen(frontier.begin(), frontier.end());
    const auto is_seen = [&](Handle node) { return seen.count(node) > 0; };
    for (std::size_t next = 0; !sets.empty(); ++next) {
        for (std::size_t i = 0; i < sets.size(); ++i)
            if (std::all_of(sets[i].begin(), sets[i].end(), is_seen)) return i;
        if (next == frontier.size()) break;
        for (Handle earlier : dependencies_of(api, frontier[next]))
            if (seen.insert(earlier).second) frontier.push_back(earlier);
    }
    return std::nullopt;
}

}  // namespace explorer_runtime
