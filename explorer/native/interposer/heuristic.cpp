// The hook for cublasLtMatmulAlgoGetHeuristic.

#include "descriptors.hpp"
#include "hook.hpp"
#include "offers.hpp"
#include "schema.hpp"

namespace explorer_runtime {
namespace {

Schema::Getter get_preference("cublasLtMatmulPreferenceGetAttribute");
Schema::Setter set_preference("cublasLtMatmulPreferenceSetAttribute");

int init_preference(int major, void *at, std::size_t bytes) {
    static Original<int(void *, std::size_t)> init("cublasLtMatmulPreferenceInit_internal");
    return init(major, at, bytes);
}

Word forbidden_by(int major, Handle preference) {
    constexpr unsigned in_place = 1, in_compute_type = 2, in_output_type = 4;  // cublasLtReductionScheme_t
    unsigned allowed = 0;  // which forbids most, if it cannot be read
    std::size_t written = 0;
    get_preference(major, preference, static_cast<int>(Preference::reductions), &allowed, sizeof allowed, &written);
    std::uint64_t workspace = 0;
    get_preference(major, preference, static_cast<int>(Preference::workspace), &workspace, sizeof workspace, &written);
    const bool may_split = (allowed & in_compute_type) != 0;
    const bool may_round = (allowed & in_place) != 0 && (allowed & in_output_type) != 0;
    return (may_split ? Word{0} : splits_k) | (may_round ? Word{0} : rounds_partial_sums) |
           (workspace > no_workspace_bytes ? Word{0} : takes_memory);
}

struct Asked {
    Handle handle;
    Descriptors descriptors;
    Handle preference;
    int wanted;
    Choice *choices;
    int *count;
};

// PyTorch asks for one algo before each GEMM. The descriptors have to be read for that GEMM anyway, so giving the
// library's earlier answer again costs next to nothing, and saves about as much time as serving the GEMM takes.
class Answers {
  public:
    // All that the library's answer depends on.
    struct Question {
        Word serial = 0, context = 0, handle = 0;
        std::array<std::uint8_t, 8> misalignments{};
        std::array<Word, 16> preference{};
    };

    explicit Answers(int major)
        : major_(major), preference_(major, init_preference, get_preference, set_preference, 8) {}

    // None if there is any doubt.
    [[nodiscard]] std::optional<Question> question_in(const Asked &asked) const {
        Question made;
        const Api *api = api_of(major_);
        if (api == nullptr || preference_.words == 0 || preference_.words > made.preference.size()) return std::nullopt;
        const Described found = read_descriptors(major_, asked.descriptors);
        if (found.unsupported != Reason::none) return std::nullopt;
        const auto low = [](const void *pointer) { return static_cast<std::uint8_t>(address(pointer)); };
        made = {found.serial,
                static_cast<Word>(api->context()),
                static_cast<Word>(address(asked.handle)),
                {low(found.bias), low(found.scale_a), low(found.scale_b)}};
        Hash unused;
        preference_.copy<1>({asked.preference}, made.preference.data(), unused);
        return made;
    }

    // Whether its answer is known.
    bool recall(const Question &question, Choice &into) {
        const std::lock_guard<std::mutex> held(lock_);
        const Answer &known = place_for(question);
        if (std::memcmp(&known.question, &question, sizeof question) != 0) return false;
        into = known.choice;
        return true;
    }

    void remember(const Question &question, const Choice &choice) {
        const std::lock_guard<std::mutex> held(lock_);
        place_for(question) = {question, choice};
    }

  private:
    static_assert(std::has_unique_object_representations_v<Question>);

    struct Answer {
        Question question;
        Choice choice;
    };

    Answer &place_for(const Question &question) {
        return known_[static_cast<std::size_t>(question.serial) % known_.size()];
    }

    int major_;
    Schema preference_;
    std::mutex lock_;
    std::array<Answer, 512> known_;
};

template <int Major> Answers &answers() {
    static auto *const made = new Answers(Major);  // never destroyed: a thread may multiply while the process exits
    return *made;
}

template <int Major> std::optional<Answers::Question> question_under_a_plan(const Asked &asked) noexcept try {
    if (asked.wanted != 1 || asked.preference == nullptr || asked.choices == nullptr || asked.count == nullptr)
        return std::nullopt;
    std::shared_ptr<Session> held;
    const Session *session = active_session(held);
    if (session == nullptr || !session->has_plan()) return std::nullopt;
    return answers<Major>().question_in(asked);
} catch (const std::exception &) {
    return std::nullopt;
}

void note_offers(int major, const Asked &asked) noexcept try {
    const std::uint64_t problem = read_descriptors(major, asked.descriptors).problem;
    const Word forbidden = forbidden_by(major, asked.preference);
    for (int i = 0; i < *asked.count; ++i) offers().note(problem, digest_of(asked.choices[i].algo), forbidden);
} catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): an algo that is not noted is never replaced
}

template <int Major, typename Forward> int answer(const Asked &asked, Forward original) {
    const Inside inside;
    if (has_forked() || Inside::is_nested()) return original();
    const auto question = question_under_a_plan<Major>(asked);
    if (question && answers<Major>().recall(*question, *asked.choices)) {
        *asked.count = 1;
        return success;
    }
    if (const int status = original()) return status;
    note_offers(Major, asked);
    if (question && *asked.count == 1) answers<Major>().remember(*question, *asked.choices);
    return success;
}

}  // namespace

}  // namespace explorer_runtime

// clang-format off
EXPLORER_HOOK(libcublasLt, cublasLtMatmulAlgoGetHeuristic,
                  (void *handle, void *operation, void *of_a, void *of_b, void *of_c, void *of_d, void *preference,
                   int wanted, explorer_runtime::Choice *choices, int *count),
                  (handle, operation, of_a, of_b, of_c, of_d, preference, wanted, choices, count),
                  return answer<major>({handle, {operation, of_a, of_b, of_c, of_d}, preference, wanted, choices, count},
                                       forward);)
// clang-format on
