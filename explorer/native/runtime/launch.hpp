// Launches a generated kernel.
#pragma once

#include "device.hpp"

namespace explorer_runtime {

inline void *resolve(const Place &place, const Operands &x) {
    const std::array<const void *, slot_count> bases{x.a, x.b, x.c, x.d, x.bias, x.workspace};
    const std::uintptr_t base = address(bases[static_cast<std::size_t>(place.slot)]);
    return reinterpret_cast<void *>(base + static_cast<std::uintptr_t>(place.offset));
}

class Launch {
  public:
    Launch(const Api &api, const Step &step, Handle function) : api_(api), step_(step), function_(function) {}

    // Returns whether the kernel can run. A pick's first step never uses programmatic dependent launch (PDL), since the
    // kernel before it is the program's own.
    bool prepare(bool is_first_step) {
        constexpr int max_dynamic_shared_bytes = 8;  // CUfunction_attribute
        if (function_ == nullptr || !takes_its_threads()) return false;
        uses_pdl_ = step_.launch.allows_pdl != 0 && !is_first_step && supports_pdl();
        return api_.set_function_attribute(function_, max_dynamic_shared_bytes,
                                           static_cast<int>(step_.launch.shared_bytes)) == 0;
    }

    [[nodiscard]] int run(const Operands &x, Scalars scalars) const {
        std::array<Word, max_arguments> values{};
        std::array<void *, max_arguments> arguments{};
        std::size_t count = 0;
        for (const Argument &each : step_.arguments) {
            values[count] = each.kind == Argument::pointer ? static_cast<Word>(address(resolve(each.place, x)))
                                                           : each.number.value();
            arguments[count] = each.kind == Argument::scalars ? static_cast<void *>(&scalars) : &values[count];
            ++count;
        }
        const auto narrow = [](Word value) { return static_cast<unsigned>(value); };
        const auto blocks = [&](std::size_t axis) { return narrow(step_.launch.grid[axis].value()); };
        const PdlAttribute pdl;
        const LaunchConfig config{{blocks(0), blocks(1), blocks(2)},
                                  {narrow(step_.launch.threads), 1, 1},
                                  narrow(step_.launch.shared_bytes),
                                  x.stream,
                                  &pdl,
                                  uses_pdl_ ? 1U : 0U};
        return api_.launch(&config, function_, arguments.data(), nullptr) == 0 ? success : execution_failed;
    }

  private:
    // A header that is compiled for a GPU without a kernel's instructions has a stub of one thread in its place.
    [[nodiscard]] bool takes_its_threads() const {
        constexpr int max_threads_per_block = 0;  // CUfunction_attribute
        int most = 0;
        return api_.function_attribute(&most, max_threads_per_block, function_) == 0 && most >= step_.launch.threads;
    }

    // Code for a GPU before Hopper has no griddepcontrol.wait, and a driver before 12.3 cannot capture such a launch.
    [[nodiscard]] bool supports_pdl() const {
        constexpr int ptx_version = 5;  // CUfunction_attribute
        int architecture = 0, driver = 0;
        return api_.function_attribute(&architecture, ptx_version, function_) == 0 && architecture >= 90 &&
               api_.driver_version(&driver) == 0 && driver >= 12030;
    }

    const Api &api_;
    const Step &step_;
    Handle function_;
    bool uses_pdl_ = false;
};

}  // namespace explorer_runtime
