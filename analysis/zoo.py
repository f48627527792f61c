"""One step of each of 15 ordinary programs, built from public libraries with random weights and default settings.

python analysis/zoo.py [NAME ...] prints the milliseconds and a checksum of each as a line of JSON. It knows nothing of
explorer, and needs PyTorch, transformers, peft, torch_geometric, e3nn and gpytorch.
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Callable
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], Tensor]
PROGRAMS: dict[str, Callable[[], Step]] = {}
STEPS = 9


def program(build: Callable[[], Step]) -> Callable[[], Step]:
    PROGRAMS[build.__name__] = build
    return build


def training(model: nn.Module, loss: Step, autocast: bool = False) -> Step:
    """Return a forward and a backward pass. The weights stay as they are, so every step has the same result."""
    model.eval()  # no dropout

    def step() -> Tensor:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, autocast):
            value = loss()
        value.backward()
        gradients = [each.grad for each in model.parameters() if each.grad is not None]
        return value.detach() + sum(each.float().norm() for each in gradients[:4])

    return step


def graphed(step: Step) -> Step:
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()

    def replay(model_owner: Step = step) -> Tensor:
        graph.replay()
        return result

    return replay


def mlp(*sizes: int) -> nn.Module:
    return nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())))[:-1]


def qwen(layers: int) -> nn.Module:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    config = Qwen3Config(hidden_size=2560, intermediate_size=9728, num_hidden_layers=layers, **heads)
    return Qwen3ForCausalLM(config).bfloat16()


def classifying_images(model: nn.Module) -> Step:
    images, labels = torch.randn(128, 3, 224, 224), torch.randint(1000, (128,))
    return training(model, lambda: model(images, labels=labels).loss, autocast=True)


@program
def bert_f32() -> Step:
    """Fine-tuning as a first script does it: in f32, with PyTorch's default of no TF32."""
    from transformers import BertConfig, BertForSequenceClassification

    model, tokens = BertForSequenceClassification(BertConfig()), torch.randint(30522, (32, 128))
    return training(model, lambda: model(tokens, labels=tokens[:, 0] % 2).loss)


@program
def vit_bf16() -> Step:
    from transformers import ViTConfig, ViTForImageClassification

    return classifying_images(ViTForImageClassification(ViTConfig(num_labels=1000)))


@program
def swin_bf16() -> Step:
    from transformers import SwinConfig, SwinForImageClassification

    return classifying_images(SwinForImageClassification(SwinConfig(num_labels=1000)))


@program
def mixer_bf16() -> Step:
    """The token and channel mixing of an MLP-Mixer on 196 patches."""
    blocks = nn.ModuleList(nn.ModuleList([mlp(196, 384, 196), mlp(768, 3072, 768)]) for _ in range(6))
    patches = torch.randn(128, 196, 768)

    def loss() -> Tensor:
        x = patches
        for tokens, channels in blocks:
            x = x + tokens(functional.layer_norm(x, [768]).mT).mT
            x = x + channels(functional.layer_norm(x, [768]))
        return x.float().square().mean()

    return training(blocks, loss, autocast=True)


@program
def whisper_bf16() -> Step:
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration(WhisperConfig())
    sound, labels = torch.randn(32, 80, 3000), torch.randint(50000, (32, 120))
    return training(model, lambda: model(sound, labels=labels, use_cache=False).loss, autocast=True)


@program
def lora_bf16() -> Step:
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(qwen(4), LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False))
    tokens = torch.randint(150000, (4, 1024))
    return training(model, lambda: model(input_ids=tokens, labels=tokens, use_cache=False).loss, autocast=True)


@program
def decode_bf16() -> Step:
    """One token for each of 24 requests, under a graph."""
    model, tokens = qwen(12), torch.randint(150000, (24, 1))
    return graphed(torch.no_grad()(lambda: model(input_ids=tokens, use_cache=False).logits.float().norm()))


@program
def sage_f32() -> Step:
    """Full-batch GraphSAGE with the feature and class counts of a product graph."""
    from torch_geometric.nn import GraphSAGE

    nodes, model = 600_001, GraphSAGE(100, 256, 3, 47)
    x, labels, edges = torch.randn(nodes, 100), torch.randint(47, (nodes,)), torch.randint(nodes, (2, 3 * nodes))
    return training(model, lambda: functional.cross_entropy(model(x, edges), labels))


@program
def equivariant_f64() -> Step:
    """One message of an equivariant force field."""
    from e3nn import o3
    from e3nn.nn import FullyConnectedNet

    hidden, harmonics = o3.Irreps("64x0e+64x1o+64x2e"), o3.Irreps.spherical_harmonics(2)
    triples = product(enumerate(hidden), enumerate(harmonics), enumerate(hidden))
    paths = [(i, j, k, "uvu", True) for (i, a), (j, b), (k, c) in triples if c.ir in a.ir * b.ir]
    message = o3.TensorProduct(hidden, harmonics, hidden, paths, shared_weights=False, internal_weights=False)
    weights = FullyConnectedNet([8, 64, 64, message.weight_numel], functional.silu)
    before, after = o3.Linear(hidden, hidden), o3.Linear(hidden, hidden)
    model = nn.ModuleList([message, weights, before, after]).double()
    x, y, radial = (torch.randn(60_000, size, dtype=torch.float64) for size in (hidden.dim, harmonics.dim, 8))
    return training(model, lambda: after(message(before(x), y, weights(radial))).square().mean())


@program
def process_f32() -> Step:
    """The marginal likelihood of an exact Gaussian process, by conjugate gradients."""
    from gpytorch import distributions, kernels

    x = torch.rand(20_000, 7)
    y, kernel = x.sum(1).sin(), kernels.ScaleKernel(kernels.RBFKernel())

    def loss() -> Tensor:
        torch.manual_seed(0)
        return -distributions.MultivariateNormal(0 * y, kernel(x).add_jitter(0.05)).log_prob(y) / len(y)

    return training(kernel, loss)


@program
def recommender_f32() -> Step:
    """DLRM's dense part: two MLPs around the dot products of 27 features."""
    bottom, top = model = nn.ModuleList([mlp(13, 512, 256, 128), mlp(479, 1024, 1024, 512, 256, 1)])
    rows, columns = torch.tril_indices(27, 27, -1)
    dense, sparse = torch.randn(32768, 13), torch.randn(32768, 26, 128, requires_grad=True)

    def loss() -> Tensor:
        x = bottom(dense)
        features = torch.cat([x[:, None], sparse], 1)
        return top(torch.cat([x, (features @ features.mT)[:, rows, columns]], 1)).square().mean()

    return training(model, loss)


@program
def pinn_f32() -> Step:
    """A physics-informed network: a narrow MLP, differentiated twice at many points."""
    layers = (part for pair in pairwise([2, *[50] * 5, 1]) for part in (nn.Linear(*pair), nn.Tanh()))
    model, x = nn.Sequential(*layers)[:-1], torch.rand(400_000, 2, requires_grad=True)

    def loss() -> Tensor:
        (first,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 0].sum(), x, create_graph=True)
        return (first[:, 1] - second[:, 0] - 1).square().mean()

    return training(model, loss)


@program
def splats_f32() -> Step:
    """The covariances of Gaussians, projected to the screen."""
    count = 1_000_000
    model = nn.ParameterList([torch.randn(count, 3, 3), torch.rand(count, 1, 3)])
    view, jacobian = torch.randn(3, 3), torch.randn(count, 2, 3)

    def loss() -> Tensor:
        shape, project = model[0] * model[1], jacobian @ view
        return (project @ (shape @ shape.mT) @ project.mT).square().mean()

    return training(model, loss)


@program
def lowrank_f32() -> Step:
    """A randomised SVD and a round of k-means. cuSOLVER makes some of the GEMMs."""
    x = torch.randn(1_000_000, 300) * torch.linspace(2, 0.1, 300)

    def step() -> Tensor:
        torch.manual_seed(0)
        u, s, _ = torch.svd_lowrank(x, 26)
        return torch.cdist(u * s, (u * s)[:17]).min(1).values.mean()

    return step


@program
def circuit_c64() -> Step:
    """Two-qubit gates on a state vector of 25 qubits."""
    start = torch.randn(1 << 25, dtype=torch.complex64)
    gate = torch.linalg.qr(torch.randn(4, 4, dtype=torch.complex64))[0]

    def step() -> Tensor:
        state = start
        for qubit in range(0, 24, 2):
            state = gate @ state.reshape(1 << qubit, 4, -1)
        return state.abs().mean()

    return step


def measure(name: str) -> dict[str, object]:
    torch.manual_seed(0)
    with torch.device("cuda"):
        step = PROGRAMS[name]()
    checksum, samples = float(step()), []
    for _ in range(1 + STEPS):
        began = time.perf_counter()
        float(step())
        samples.append(1e3 * (time.perf_counter() - began))
    return {"name": name, "checksum": checksum, "ms": round(statistics.median(samples[1:]), 3)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    for name in parser.parse_args().names or PROGRAMS:
        print(json.dumps(measure(name)), flush=True)
        gc.collect()
        torch.cuda.empty_cache()
