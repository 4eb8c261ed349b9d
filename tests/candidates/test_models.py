import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from audit.protocol.resolved import Training
from audit.training.batches import Preprocess
from audit.training.contract import Ramp, UnusableError
from audit.training.cost import count_cost
from candidates import backbones
from candidates.settings import SimpleSettings, TimmSettings


def at_epoch(module, epoch):
    for ramp in module.modules():
        if isinstance(ramp, Ramp):
            ramp.set_epoch(epoch)
    return module


@pytest.mark.parametrize(
    ("model", "settings", "params", "macs"),
    [
        ("simple", {"width": 256}, 1_229_355, 69_353_024),
        ("simple", {}, 2_411_051, 127_155_776),
        ("expert_only", {}, 2_121_391, 112_707_392),
        ("full", {}, 2_437_948, 129_936_064),
    ],
)
def test_costs_are_those_of_table_1(make_model, model, settings, params, macs):
    network = make_model(model, classes=10, **settings).network
    assert count_cost(network, 224) == {"params": params, "macs": macs}
    assert count_cost(network.backbone, 224) == {"params": 927_008, "macs": 54_896_576}


@pytest.mark.parametrize(
    ("name", "params", "macs"), [("mobilenetv3_small_100", 0.933, 54.9), ("resnet18", 11.182, 1813.6)]
)
def test_context_baselines_are_those_of_table_3(make_model, name, params, macs):
    cost = count_cost(make_model("timm", classes=10, name=name).network, 224)
    assert (round(cost["params"] / 1e6, 3), round(cost["macs"] / 1e6, 1)) == (params, macs)


@pytest.mark.parametrize(
    "name", ["test_vit", "test_convnext", "test_efficientnet", "test_mambaout", "test_resnet"]
)
def test_every_parameter_of_a_timm_network_is_used(make_model, name):
    network = make_model("timm", Training(image_size=64), name=name).network
    logits = network(torch.randn(2, 3, 64, 64))
    logits.sum().backward()
    assert logits.shape == (2, 3)
    assert [key for key, parameter in network.named_parameters() if parameter.grad is None] == []


def bottleneck(blocks, index, features):
    """Eq. 1 for one block, at every position."""
    first, scale1, shift1, second, scale2, shift2 = (
        value.chunk(blocks.count)[index] for value in blocks.parameters()
    )
    hidden = F.relu(F.group_norm(F.conv2d(features, first), 8, scale1, shift1))
    return F.group_norm(F.conv2d(hidden, second), 8, scale2, shift2)


def routed(network, features):
    """The sum of Eq. 3, an image and an expert at a time."""
    alpha = F.softplus(network.router.evidence(features.mean((2, 3)))) + 1
    weights = alpha / alpha.sum(1, keepdim=True)
    rows = []
    for image, own in zip(features, weights, strict=True):
        top = own.argsort()[-2:]
        rows.append(sum(own[i] / own[top].sum() * bottleneck(network.experts, i, image[None]) for i in top))
    return torch.cat(rows), weights, 4 / alpha.sum(1)


@pytest.fixture
def images():
    return torch.randn(6, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_simple_follows_equations_1_and_2(make_model, images):
    network = make_model("simple").network
    features = network.backbone(images)
    expected = network.classifier((features + 0.2 * bottleneck(network.block, 0, features)).mean((2, 3)))
    torch.testing.assert_close(network(images), expected)


@torch.no_grad()
def test_expert_only_follows_equations_3_and_14(make_model, images):
    network = at_epoch(make_model("expert_only").network, 10)
    features = network.backbone(images)
    mixed, weights, _ = routed(network, features)
    load = weights.argsort(1)[:, -2:].flatten().bincount(minlength=4) / 12
    output = network(images)
    torch.testing.assert_close(output.logits, network.classifier((features + 0.2 * mixed).mean((2, 3))))
    assert output.penalty.item() == pytest.approx(5e-4 * 4 * (weights.mean(0) ** 2 + load**2).sum().item())
    assert {name for name, _ in network.named_children()} == {
        "backbone",
        "router",
        "experts",
        "scale",
        "classifier",
    }


@torch.no_grad()
def test_full_follows_equations_4_to_6(make_model, images):
    network = at_epoch(make_model("full").network, 9)
    low, nala = network.backbone.low(images), network.nala
    query, key = nala.query(low), nala.key(low)
    attention = torch.sigmoid(nala.attention(query.relu() * key.relu() + F.elu(query) * F.elu(key)))
    features = network.backbone.high(low + 0.2 * low * attention * (1 - torch.sigmoid(nala.suppression(low))))
    mixed, weights, router_uncertainty = routed(network, features)
    probe = network.probe(features.mean((2, 3)))
    gate = network.gate(weights.amax(1), 3 / (F.softplus(probe) + 1).sum(1), router_uncertainty).view(
        -1, 1, 1, 1
    )
    shared = bottleneck(network.shared, 0, features)
    output = network(images)
    assert low.shape[1:] == (40, 4, 4)
    assert 0 < gate.min() <= gate.max() < 1
    expected = network.classifier((features + 0.2 * (shared + gate * (mixed - shared))).mean((2, 3)))
    torch.testing.assert_close(output.logits, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(output.auxiliary, ((0.05, probe),), atol=1e-4, rtol=1e-4)


def test_new_layers_start_as_section_3_7_says(make_model):
    network = make_model("full").network
    clipped_sd = 0.9594  # of a standard normal clipped at ±2
    for layer, sd in [(network.experts.widen, 0.08), (network.probe, 0.08), (network.router.evidence, 0.04)]:
        assert layer.weight.abs().max().item() == pytest.approx(2 * sd)
        assert layer.weight.std().item() == pytest.approx(clipped_sd * sd, rel=0.05)
    assert not network.classifier.bias.any()
    assert (
        F.softplus(network.scale.raw).item()
        == F.softplus(network.nala.scale.raw).item()
        == pytest.approx(0.2)
    )


def test_modules_of_one_name_start_alike_in_every_candidate(make_model):
    simple, full = make_model("simple", seed=3).network, make_model("full", seed=3, loss="edl").network
    assert torch.equal(simple.classifier.weight, full.classifier.weight)
    torch.testing.assert_close(simple.backbone.state_dict(), full.backbone.state_dict(), rtol=0, atol=0)
    assert not torch.equal(full.classifier.weight, full.probe.weight)
    assert not torch.equal(simple.classifier.weight, make_model("simple", seed=4).network.classifier.weight)


@torch.no_grad()
def test_a_weights_file_gives_timms_own_features(make_model, images, tmp_path):
    source = timm.create_model("mobilenetv3_small_100")
    source(images)  # moves the normalisation statistics off their defaults
    save_file(source.state_dict(), tmp_path / "w.safetensors")
    network = make_model("simple", file=tmp_path / "w.safetensors").network.eval()
    assert torch.equal(network.backbone(images), source.eval().forward_features(images))


@torch.no_grad()
def test_the_default_backbone_is_timms_pretrained_one(make_model, images):
    try:
        weights = backbones.fetch_weights(SimpleSettings())
    except UnusableError:
        pytest.skip("the hub cannot be reached")
    source = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).eval()
    backbone = make_model("full", file=weights).network.backbone.eval()
    assert torch.equal(backbone(images), source.forward_features(images))


@pytest.mark.parametrize("content", ["another network", "a layer less", "a layer more", "cut off"])
def test_a_wrong_weights_file_is_refused(make_model, tmp_path, content):
    path = tmp_path / "w.safetensors"
    state = timm.create_model(
        "test_resnet" if content == "another network" else "mobilenetv3_small_100"
    ).state_dict()
    if content == "a layer less":
        del state["blocks.3.0.conv_dw.weight"]
    if content == "a layer more":
        state["blocks.3.2.conv_dw.weight"] = torch.zeros(3)
    save_file(state, path)
    if content == "cut off":
        path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UnusableError, match="does not hold timm's weights"):
        make_model("simple", file=path)


def test_a_vits_weights_follow_the_image_size(make_model, tmp_path):
    source = timm.create_model("test_vit")
    save_file(source.state_dict(), tmp_path / "w.safetensors")
    backbone = make_model("timm", name="test_vit", file=tmp_path / "w.safetensors").network.backbone
    assert (source.pos_embed.shape[1], backbone.pos_embed.shape[1]) == (101, 5)
    assert torch.equal(backbone.blocks[0].attn.qkv.weight, source.blocks[0].attn.qkv.weight)


def test_a_timm_network_sees_images_normalised_as_its_weights_expect(make_model):
    network, seen = make_model("timm", name="test_vit").network, []
    network.backbone.patch_embed.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    pixels = torch.randint(0, 256, (2, 32, 32, 3), dtype=torch.uint8)
    network(Preprocess(32)(pixels))
    torch.testing.assert_close(seen[0], pixels.permute(0, 3, 1, 2) / 127.5 - 1)


def test_weights_that_cannot_be_had_say_how_to_name_a_file(monkeypatch):
    def offline(*_, **__):
        raise FileNotFoundError

    monkeypatch.setattr(backbones, "hf_hub_download", offline)
    with pytest.raises(UnusableError, match=r"lamb_in1k/resolve.*`weights: path/to/model.safetensors`"):
        backbones.fetch_weights(SimpleSettings())


@pytest.mark.parametrize(
    ("name", "hint"), [("resnet19", "no network"), ("resnet18.typo", "resnet18.tv_in1k")]
)
def test_a_misspelt_timm_name_is_refused(name, hint):
    with pytest.raises(UnusableError, match=hint):
        backbones.fetch_weights(TimmSettings(name=name))
