"""Configs as they are read with the models extra."""

import gc
import json
import logging
import socket
import sys
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from explorer.model.errors import InputError  # noqa: E402
from explorer.model.problem import Problem  # noqa: E402
from explorer.model.workload import ReadOptions, merged  # noqa: E402
from explorer.readers import formats  # noqa: E402
from explorer.readers.models import build, own_code  # noqa: E402
from explorer.readers.models.families import FAMILIES  # noqa: E402
from explorer.readers.models.keys import Config  # noqa: E402
from explorer.readers.models.layers import Transformer  # noqa: E402
from tests.outside import ABSENT, SAMPLES  # noqa: E402
from tests.readers.own_layers import default_config, linear_weights, weights_in  # noqa: E402
from tests.readers.test_model_config import DENSE, KEYS, VALUES, biased, sizes, warning  # noqa: E402

GPT2 = {"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 99}
HYBRID = DENSE | {"model_type": "qwen3_next", "num_hidden_layers": 4, "head_dim": 16, "num_experts": 8}
HYBRID |= {"num_experts_per_tok": 2, "moe_intermediate_size": 24, "shared_expert_intermediate_size": 40}
TOWER = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 4}
TOWER |= {"image_size": 56, "patch_size": 14}
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason=ABSENT)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "config.json"

    def read(config, tokens=(5,), extra=True, **options):
        path.write_text(json.dumps(config))
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "transformers", sys.modules["transformers"] if extra else None)
            return formats.read_shapes(path, ReadOptions(tokens=tokens, **options))

    return read


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def calls(shapes):
    found = Counter()
    for use in shapes.uses:
        found[use.problem.m, use.problem.n, use.problem.k] += use.count
    return found


def problems(uses):
    """The table and the code name their rows differently."""
    return {use.problem: use.count for use in merged(uses)}


def weights(parts):
    """Return what two readings of a model have in common, however they join and name its weights."""
    outputs = Counter()
    for each in parts:
        outputs[each.inputs, each.bias, each.experts, each.chosen, each.batch] += each.outputs * each.layers
    return outputs


def said(shapes):
    return " ".join(shapes.notes)


@pytest.mark.parametrize(
    "family",
    """falcon_h1 lfm2 recurrent_gemma nemotron_h gemma3_text glm4_moe deepseek_v3 deepseek_v32 gpt_oss llama4_text jamba
    mamba mamba2 qwen3_next rwkv granitemoehybrid phi3 gpt2 falcon t5 bart bert electra modernbert qwen2_vl""".split(),  # noqa: SIM905
)
def test_a_family_gives_the_weights_of_its_own_layers(read, family):
    config = default_config(family)
    shapes = read(config, (4096,))
    assert not warning(shapes)
    assert weights_in(shapes.uses) == pytest.approx(linear_weights(config), rel=0.001)


def small(family):
    """Its defaults, but with few layers, and sizes which differ from those so that none is right by chance."""
    changes = {"num_hidden_layers": 4, "hidden_size": 2 * transformers.CONFIG_MAPPING[family]().hidden_size}
    changes |= {
        "deepseek_v2": {"num_experts_per_tok": 6},
        "nemotron": {"num_key_value_heads": 8},
        "gpt_neo": {"attention_types": [[["global", "local"], 2]], "num_layers": 4},
    }.get(family, {})
    return default_config(family, **changes)


@pytest.mark.parametrize("family", [name for name, each in FAMILIES.items() if not each.is_guess and "_vl" not in name])
def test_the_table_equals_transformers_or_says_that_it_guesses(family):
    """With any one size left to its default, too."""
    whole = small(family)
    optional = [key for key in whole if key.endswith(("_size", "_dim", "heads", "experts", "_rank", "_replace"))]
    compared = []
    for config in (whole, *({key: x for key, x in whole.items() if key != gone} for gone in optional)):
        with suppress(InputError, own_code.Unreadable):
            table = Transformer(Config(config), 1, False)
            ours = table.projections()
            if not table.family.is_guess:
                theirs = [each for each in own_code.OwnCode(config, "bf16").main if not each.rows]
                assert weights(ours) == weights(theirs), whole.keys() - config.keys()
                assert {x.layout for x in ours} == {x.layout for x in theirs if x.outputs > 1}
                compared.append(config)
    assert whole in compared


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "qwen2_vl", "text_config": DENSE | {"model_type": "qwen2_vl_text", "hidden_size": 1024}},
        {"model_type": "qwen2_5_vl", "text_config": DENSE | {"model_type": "qwen2_5_vl_text", "hidden_size": 1024}},
        DENSE
        | {
            "model_type": "falcon",
            "multi_query": True,
            "new_decoder_architecture": True,
            "num_kv_heads": 2,
            "ffn_hidden_size": 160,
        },
        DENSE | {"attention_bias": True, "mlp_bias": True},
        DENSE | {"architectures": ["LlamaModel"]},
    ],
    ids=["qwen2_vl", "qwen2_5_vl", "grouped falcon", "biases", "bare"],
)
def test_other_forms_of_a_family_in_the_table_equal_transformers(read, config):
    by_table, by_code = read(config, extra=False, fused=True), read(config, fused=True)
    assert not warning(by_table) + warning(by_code)
    assert problems(use for use in by_code.uses if "visual" not in use.name) == problems(by_table.uses)


@needs_samples
@pytest.mark.parametrize("name", ["qwen3-8B", "qwen3-30B-A3B", "deepseek_v3"])
@pytest.mark.parametrize("options", [{}, {"tp": 8, "fused": True}], ids=str)
def test_published_configs_read_the_same_with_the_extra(read, name, options):
    config = sample(f"public/{name}_config.json")
    by_code = read(config, (1, 300), **options)
    assert "Read from the code" in by_code.notes[0]
    assert problems(by_code.uses) == problems(read(config, (1, 300), extra=False, **options).uses)


@needs_samples
@pytest.mark.parametrize(
    ("name", "tokens", "right"),
    [
        ("layer-pattern", 8, {(1280, 1536): 2, (5632, 1536): 5, (6704, 1536): 5, (1536, 3072): 5}),
        ("low-rank-output", 12, {(640, 2560): 6, (6144, 640): 6, (256, 2560): 6, (2560, 1536): 6, (6144, 2560): 0}),
        ("indexer", 24, {(1152, 768): 5, (96, 2304): 5, (12, 2304): 5}),
        ("mlp-ratio", 197, {(448, 448): 40, (1792, 448): 10, (448, 1792): 10}),
    ],
)
def test_configs_that_no_table_reads(read, name, tokens, right):
    config = sample(f"cases/{name}.json")
    found = calls(read(config, (tokens,)))
    assert {(m, k): found[m, tokens, k] for m, k in right} == right
    assert name != "mlp-ratio" or found.total() == 60
    with pytest.raises(InputError, match="install the models extra"):
        read(config, extra=False)


def test_gpt2_as_it_runs_is_fused_and_untransposed(read):
    found = {use.name: use.problem for use in read(GPT2, as_run=True).uses}
    assert found["attn.c_attn"] == Problem(192, 5, 64, layout="NN", epilogue="bias")
    assert found["lm_head"] == Problem(99, 5, 64, layout="TN", api="gemm")
    assert len(found) == 5
    assert sizes(read(GPT2))["attn.c_attn"][0] == 192
    experts = default_config("llama4_text", num_hidden_layers=2)
    assert ["--as-run shows" in said(read(each)) for each in (experts, DENSE)] == [True, False]


@pytest.mark.parametrize("family", ["gpt2", "phi3", "mamba", "lfm2", "t5", "albert"])
def test_the_calls_are_those_of_a_real_pass_on_the_cpu(read, family):
    sizes_of = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 4}
    config = default_config(family, **sizes_of, num_hidden_layers=2, vocab_size=100, pad_token_id=0)
    with build.contained():
        blank = build.build(config, "f32")
    model, real, tokens = type(blank)(blank.config).eval(), Counter(), torch.ones(1, 7, dtype=torch.long)
    with torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        model(input_ids=tokens, **({"decoder_input_ids": tokens} if family == "t5" else {}))
    for event in profile.events():
        if event.name in ("aten::mm", "aten::addmm"):
            (n, k), (_, m) = [each for each in event.input_shapes if len(each) == 2][:2]
            real[m, n, k] += 1
    assert calls(read(config, (7,), as_run=True)) == real


def test_as_run_has_the_types_and_strides_of_the_code(read):
    config = default_config("deepseek_v4", num_hidden_layers=2, dtype="bfloat16", o_groups=4, o_lora_rank=96)
    found = {use.name: use.problem for use in read(config, as_run=True).uses}
    width = config["num_attention_heads"] * config["head_dim"]
    assert found["self_attn.o_a_proj"] == Problem(96, 5, width // 4, 4, "bf16", "TN", ldb=width, stride_b=width // 4)
    assert (found["attn_hc.fn"].dtype, found["lm_head"].dtype) == ("f32", "bf16")


def test_llama_4_routes_its_tokens_unless_asked_for_as_it_runs(read):
    config = default_config("llama4_text", num_hidden_layers=2)
    assert sizes(read(config, (32,)))["feed_forward.experts.down_proj"] == (5120, 2, 8192, 2 * 16)
    dense = next(use for use in read(config, (32,), as_run=True).uses if use.name.endswith("experts.down_proj"))
    assert (dense.problem, dense.count) == (Problem(5120, 32, 8192, 16), 2)


def test_a_hybrid_is_joined_and_split_by_its_own_plan(read):
    plain, shapes = sizes(read(HYBRID)), read(HYBRID, tp=4, fused=True)
    assert [plain[f"self_attn.{x}_proj"][0] for x in "qkv"] == [256, 32, 32]
    assert plain["mlp.experts.up_proj"] == (24, 2, 64, 4 * 8)
    found = sizes(shapes)
    assert found["self_attn.qkv_proj"] == (64 + 16 + 16, 5, 64, 1)
    assert found["self_attn.o_proj"] == (64, 5, 32, 1)
    assert found["mlp.experts.gate_up_proj"] == (12, 2, 64, 4 * 8)
    assert (found["mlp.gate"], found["lm_head"]) == ((8, 5, 64, 4), (250, 5, 64, 1))
    assert all(words in said(shapes) for words in ("replicated on 2 GPUs", "whole on each GPU"))


def test_a_tower_sees_one_image_whatever_the_tokens(read):
    shapes = read({"model_type": "llava", "text_config": DENSE, "vision_config": TOWER}, (5, 9))
    assert calls(shapes)[80, 17, 48] == 2 * 2
    assert calls(shapes)[160, 9, 64] == 2 * 3
    assert all(words in said(shapes) for words in ("one image of 56×56", "Left out", "multi_modal_projector.linear_1"))


def test_an_image_encoders_tokens_are_patches_and_its_pooler_sees_one(read):
    assert calls(read(TOWER | {"model_type": "vit"}, (50,))) == {
        (48, 50, 48): 8,
        (80, 50, 48): 2,
        (48, 50, 80): 2,
        (48, 1, 48): 1,
    }


def test_without_a_plan_for_tp_the_table_splits_and_says_that_it_guesses(read):
    shapes = read(albert := DENSE | {"model_type": "albert"}, tp=2)
    assert shapes.uses == read(albert, extra=False, tp=2).uses
    assert "no plan for splitting" in warning(shapes)


def test_biases_are_where_the_code_has_them(read):
    glm = default_config("glm4_moe", num_hidden_layers=2, attention_bias=True)
    assert {name.rpartition(".")[2] for name in biased(read(glm))} == {"q_proj", "k_proj", "v_proj"}
    whisper = {name.rpartition(".")[2] for name in biased(read(default_config("whisper")))}
    assert whisper == {"q_proj", "v_proj", "out_proj", "fc1", "fc2"}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (DENSE | {"model_type": "albert"}, "more than once"),
        (DENSE | {"model_type": "longformer", "attention_window": 32}, "A guess: these are given a row for each token"),
        (DENSE | {"model_type": "fnet"}, "each of its linear layers is taken to run once"),
        ({key: x for key, x in DENSE.items() if key != "vocab_size"}, "transformers' defaults: vocab_size 32000"),
        (DENSE | {"model_type": "home-made"}, "cannot build it (it does not know the model_type 'home-made')"),
        ({"model_type": "llava", "text_config": DENSE}, "transformers' defaults: all of vision_config"),
        (DENSE | {"num_experts": 4, "moe_top_k": 2, "auto_map": {}}, "(it would ignore the experts)"),
        ({"model_type": "home-made", "llm_config": DENSE}, "Only the language model in llm_config is read"),
        (
            DENSE
            | {"model_type": "jetmoe", "num_local_experts": 4, "num_experts_per_tok": 2, "num_attention_heads": 4},
            "are a guess",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_not_the_codes_own_is_told(read, config, words):
    assert words in said(read(config))


@pytest.mark.parametrize(
    ("config", "options", "why"),
    [
        (DENSE, {"tp": 3}, "num_attention_heads is 8, which --tp 3 does not divide"),
        (HYBRID, {"tp": 3}, "num_attention_heads is 8, which --tp 3 does not divide"),
        (GPT2, {"tp": 2, "as_run": True}, "no plan for splitting"),
        (DENSE | {"hidden_size": "big"}, {}, "hidden_size is 'big'"),
        (DENSE | {"hidden_size": 0}, {}, "hidden_size is 0"),
        (DENSE | {"intermediate_size": 0}, {}, "intermediate_size"),
        (DENSE | {"num_hidden_layers": 0}, {}, "num_hidden_layers is 0"),
        ({"model_type": "llava", "vision_config": {"num_hidden_layers": 10**9}}, {}, "num_hidden_layers is 1000000000"),
        (HYBRID | {"model_type": "qwen3_moe", "num_experts_per_tok": 9}, {}, "only 8 experts"),
        (DENSE | {"model_type": "home-made"}, {"as_run": True}, "--as-run needs transformers.*know the model_type"),
    ],
)
def test_refusals_name_the_cause(read, config, options, why):
    with pytest.raises(InputError, match=f"config.json: .*{why}"):
        read(config, **options)


def test_a_size_under_a_key_that_transformers_ignores_is_not_lost(read):
    shapes = read({key: x for key, x in DENSE.items() if key != "intermediate_size"} | {"ffn_hidden_size": 96})
    assert sizes(shapes)["up_proj"] == (96, 5, 64, 3)
    assert "would ignore ffn_hidden_size" in warning(shapes)


def test_sizes_at_the_top_of_a_multimodal_config_are_not_lost(read):
    shapes = read(DENSE | {"model_type": "llava"})
    assert problems(shapes.uses) == problems(read(DENSE).uses)
    assert "would ignore" in warning(shapes)
    taken = read(DENSE | {"model_type": "qwen2_vl", "hidden_size": 1024})
    assert (sizes(taken)["mlp.up_proj"], warning(taken)) == ((160, 5, 1024, 3), "")


def test_a_class_that_transformers_lacks_makes_a_guess(read):
    first = read(DENSE | {"model_type": "bert", "architectures": ["GatedBertForMaskedLM"]}).notes[0]
    assert all(words in first for words in ("Warning:", "of GatedBertForMaskedLM", "so BertForMaskedLM stands in"))


def test_how_a_config_was_saved_does_not_change_its_reading(read):
    assert read(DENSE | {"return_dict": False, "torch_dtype": "torch.bfloat16"}) == read(DENSE)


def test_a_family_without_a_plan_for_tp_is_split_by_the_table_which_says_what_it_lacks(read):
    tagger = {"model_type": "bert", "architectures": ["BertForTokenClassification"], "num_labels": 7}
    shapes = read(DENSE | tagger | {"num_key_value_heads": 8}, tp=2)
    assert sizes(shapes)["q_proj"] == (32, 5, 64, 3)
    assert "classifier is left out" in said(shapes)


def test_debertas_relative_positions_do_not_follow_the_tokens(read):
    relative = {"relative_attention": True, "position_buckets": 16, "share_att_key": True}
    relative |= {"model_type": "deberta-v2", "architectures": ["DebertaV2Model"], "pos_att_type": ["p2c", "c2p"]}
    found = calls(read(DENSE | relative))
    assert (found[64, 5, 64], found[64, 2 * 16, 64]) == (4 * 3, 2 * 3)


def test_a_model_of_too_many_modules_is_not_built(read, monkeypatch):
    monkeypatch.setattr(build, "MAX_MODULES", 20)
    assert "more than 20 modules" in warning(read(DENSE))


def test_nothing_is_fetched_and_no_code_beside_the_config_runs(tmp_path, monkeypatch, capfd):
    reached = []

    def refuse(*address, **_):
        reached.append(address)
        raise OSError("this test has no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    foreign = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}, "trust_remote_code": True}
    notes = []
    for config in (
        DENSE | foreign | {"attn_implementation": "some/kernel"},
        DENSE | foreign | {"model_type": "own"},
        DENSE | {"model_type": "dpt", "backbone": "some/backbone"},
    ):
        (path := tmp_path / "config.json").write_text(json.dumps(config))
        notes.append(formats.read_shapes(path, ReadOptions(tokens=(1,))).notes[0])
    assert [note.startswith("Warning") for note in notes] == [False, True, True]
    assert (reached, (tmp_path / "ran").exists(), capfd.readouterr()) == ([], False, ("", ""))
    assert logging.root.manager.disable == logging.NOTSET


def test_the_collector_is_on_again_after_a_model_that_builds_and_one_that_does_not(read):
    assert not warning(read(HYBRID))
    assert warning(read(DENSE | {"hidden_act": "SILU"}))
    assert gc.isenabled()


def test_many_token_counts_take_one_model(read, monkeypatch):
    built = []
    monkeypatch.setattr(own_code, "build", lambda *given: built.append(given) or build.build(*given))
    shapes = read(HYBRID, tuple(range(1, 257)))
    assert (len(built), shapes.follow_tokens) == (1, True)
    assert {use.problem.n for use in merged(shapes.uses) if use.name == "lm_head"} == set(range(1, 257))


@settings(max_examples=30, database=None)
@given(st.sampled_from([DENSE, HYBRID]), st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_an_odd_config_is_read_or_refused(read, config, changes):
    with suppress(InputError):
        assert read(config | changes).uses


@pytest.mark.parametrize("family", ["qwen3_next", "deepseek_v3", "gpt2", "gpt_neo", "llava"])
def test_sizes_written_with_a_point_read_as_whole_ones(read, family):
    config = default_config(family)
    pointed = read(json.loads(json.dumps(config), parse_int=float))
    assert pointed == read(config)
    assert not warning(pointed)


def test_a_depth_written_with_a_point_is_limited_too(read):
    with pytest.raises(InputError, match=r"depth is 1000000000\.0, but must be a whole number from 1 to 10,000"):
        read(DENSE | {"vision_config": {"depth": 1e9}})


def test_a_name_that_transformers_lacks_is_told(read):
    assert "transformers cannot build it (it does not know 'SILU')" in read(DENSE | {"hidden_act": "SILU"}).notes[0]


@pytest.mark.parametrize(
    "config",
    [
        HYBRID,
        DENSE | {"model_type": "nemotron_h", "hybrid_override_pattern": "M*"},
        DENSE | {"model_type": "home-made", "layer_types": ["conv", "full_attention"]},
        DENSE | {"model_type": "jamba", "attn_layer_period": 2},
    ],
)
def test_the_table_does_not_guess_at_a_hybrid(read, config):
    with pytest.raises(InputError, match=r"layers that the table of families cannot read; .* install the models extra"):
        read(config, extra=False)


@pytest.mark.parametrize("before", ["```json\n", "// from the hub\n"])
def test_a_config_behind_other_text_is_told_to_be_malformed(tmp_path, before):
    (tmp_path / "config.json").write_text(before + json.dumps(GPT2))
    with pytest.raises(InputError, match=r"JSON is cut off or malformed .*line 1 column 1"):
        formats.read_shapes(tmp_path / "config.json", ReadOptions(tokens=(1,)))
