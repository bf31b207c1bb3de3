"""The networks that the benchmarks and the zoo export, as PyTorch modules with sample inputs."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Network = tuple[nn.Module, dict[str, Tensor]]


class Pick(nn.Module):
    """Calls a model with named inputs and keeps one entry of its result."""

    def __init__(self, model: nn.Module, names: list[str], key: str, **fixed: Any) -> None:
        super().__init__()
        self.model, self.names, self.key, self.fixed = model, names, key, fixed

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[self.key]


def conv_unit(channels_in: int, channels_out: int, kernel: Any, **options: Any) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU."""
    conv = nn.Conv2d(channels_in, channels_out, kernel, bias=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(channels_out), nn.ReLU())


class UNet(nn.Module):
    """Four levels, 32 to 256 channels wide, with transposed convolutions on the way up."""

    def __init__(self) -> None:
        super().__init__()

        def pair(a: int, b: int) -> nn.Sequential:
            return nn.Sequential(conv_unit(a, b, 3, padding=1), conv_unit(b, b, 3, padding=1))

        self.down = nn.ModuleList(pair(a, b) for a, b in [(3, 32), (32, 64), (64, 128), (128, 256)])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (128, 64, 32))
        self.up = nn.ModuleList(pair(2 * c, c) for c in (128, 64, 32))
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for level in self.down:
            x = level(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grow, level, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([skip, grow(x)], 1))
        return self.head(x)


class BiLstm(nn.Module):
    """A two-layer bidirectional sequence tagger."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 256, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(512, 32)

    def forward(self, x: Tensor) -> Any:
        return self.head(self.lstm(x)[0])


class Separator(nn.Module):
    """Conv-TasNet in small: a learnt filter bank, blocks of dilated depthwise layers, and a mask for two voices."""

    def __init__(self, filters: int = 256, narrow: int = 128, wide: int = 256) -> None:
        super().__init__()

        def block(dilation: int) -> nn.Sequential:
            depthwise = nn.Conv1d(wide, wide, 3, padding=dilation, dilation=dilation, groups=wide)
            layers = [nn.Conv1d(narrow, wide, 1), nn.PReLU(), nn.GroupNorm(1, wide)]
            return nn.Sequential(*layers, depthwise, nn.PReLU(), nn.GroupNorm(1, wide), nn.Conv1d(wide, narrow, 1))

        self.encode = nn.Sequential(nn.Conv1d(1, filters, 16, 8, bias=False), nn.ReLU())
        self.enter = nn.Sequential(nn.GroupNorm(1, filters), nn.Conv1d(filters, narrow, 1))
        self.blocks = nn.ModuleList(block(2 ** (i % 4)) for i in range(8))
        self.masks = nn.Sequential(nn.PReLU(), nn.Conv1d(narrow, 2 * filters, 1), nn.Sigmoid())
        self.decode = nn.ConvTranspose1d(filters, 1, 16, 8, bias=False)

    def forward(self, sound: Tensor) -> Any:
        bands = self.encode(sound)
        x = self.enter(bands)
        for block in self.blocks:
            x = x + block(x)
        voices = self.masks(x).reshape(-1, 2, *bands.shape[1:]) * bands.unsqueeze(1)
        return self.decode(voices.flatten(0, 1))


class UNet3d(nn.Module):
    """Three levels, 16 to 64 channels wide, with InstanceNorm and leaky ReLU, as medical volumes are segmented."""

    def __init__(self) -> None:
        super().__init__()

        def unit(a: int, b: int, stride: int = 1) -> nn.Sequential:
            return nn.Sequential(nn.Conv3d(a, b, 3, stride, 1), nn.InstanceNorm3d(b, affine=True), nn.LeakyReLU())

        levels = [(1, 16, 1), (16, 32, 2), (32, 64, 2)]
        self.down = nn.ModuleList(nn.Sequential(unit(a, b, stride), unit(b, b)) for a, b, stride in levels)
        self.grow = nn.ModuleList(nn.ConvTranspose3d(2 * c, c, 2, 2) for c in (32, 16))
        self.up = nn.ModuleList(nn.Sequential(unit(2 * c, c), unit(c, c)) for c in (32, 16))
        self.head = nn.Conv3d(16, 3, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        for grow, level, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([skip, grow(x)], 1))
        return self.head(x)


class PointNet(nn.Module):
    """A classifier of point clouds, which first turns its points by a matrix that a network like itself predicts."""

    def __init__(self) -> None:
        super().__init__()

        def unit(a: int, b: int) -> nn.Sequential:
            return nn.Sequential(nn.Conv1d(a, b, 1, bias=False), nn.BatchNorm1d(b), nn.ReLU())

        def head(outputs: int) -> nn.Sequential:
            return nn.Sequential(
                nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, outputs)
            )

        self.features = nn.ModuleList(nn.Sequential(unit(3, 64), unit(64, 128), unit(128, 1024)) for _ in range(2))
        self.turn, self.classify = head(9), head(40)

    def forward(self, points: Tensor) -> Any:
        turn = self.turn(self.features[0](points).amax(2)).reshape(-1, 3, 3) + torch.eye(3)
        return self.classify(self.features[1](turn @ points).amax(2))


class Retriever(nn.Module):
    """Embeds a query, and gives its ten best scores against documents that come with it."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(384, 512), nn.GELU(), nn.Linear(512, 128))

    def forward(self, query: Tensor, documents: Tensor) -> Any:
        return (nn.functional.normalize(self.embed(query)) @ documents.T).topk(10).values


def calibrated(model: nn.Module, *shape: int) -> Network:
    """Give every normalisation its own scale, and every BatchNorm real statistics.

    With the defaults, activations vanish or explode, and the exporter merges the equal biases.
    """
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.GroupNorm | nn.InstanceNorm3d):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.uniform_(layer.bias, -0.2, 0.2)
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(8, *shape))
    return model.eval(), {"data": torch.randn(1, *shape)}


def vision(name: str, size: int = 224, **options: Any) -> Callable[[], Network]:
    """A torchvision classifier with random weights."""
    return lambda: calibrated(torchvision.models.get_model(name, **options), 3, size, size)


def from_timm(name: str, trained: bool = False) -> Callable[[], Network]:
    """A timm classifier."""
    if trained:
        return lambda: (timm.create_model(name, pretrained=True).eval(), {"data": torch.randn(1, 3, 224, 224)})
    return lambda: calibrated(timm.create_model(name), 3, 224, 224)


def keyword_spotter() -> Network:
    """DS-CNN, the keyword spotter of MLPerf Tiny."""
    layers: list[nn.Module] = [conv_unit(1, 64, (10, 4), stride=2, padding=(5, 1))]
    for _ in range(4):
        layers += [conv_unit(64, 64, 3, padding=1, groups=64), conv_unit(64, 64, 1)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12), nn.Softmax(1)]
    return calibrated(nn.Sequential(*layers), 1, 49, 10)


def segmenter() -> Network:
    """DeepLabV3 on MobileNetV3."""
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return calibrated(Pick(model, ["x"], "out"), 3, 256, 256)


def text(model: nn.Module, key: str, length: int, **fixed: Any) -> Network:
    """A language model that reads tokens and an attention mask."""
    inputs = {"input_ids": torch.randint(100, 1000, (1, length)), "attention_mask": torch.ones(1, length).long()}
    inputs["attention_mask"][:, -5:] = 0
    return Pick(model, list(inputs), key, **fixed).eval(), inputs


def minilm() -> Network:
    """The trained MiniLM-L6 sentence encoder on 128 tokens."""
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return text(model, "last_hidden_state", 128)


def distilgpt2() -> Network:
    """The trained DistilGPT2 on 64 tokens."""
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return text(model, "logits", 64, use_cache=False)


def llama() -> Network:
    """A four-layer Llama with grouped-query attention and random weights."""
    sizes: dict[str, Any] = {"hidden_size": 256, "intermediate_size": 688, "num_hidden_layers": 4, "vocab_size": 4000}
    config = transformers.LlamaConfig(num_attention_heads=8, num_key_value_heads=2, **sizes)
    return text(transformers.LlamaForCausalLM(config), "logits", 64, use_cache=False)


def vit_base() -> Network:
    """The trained ViT-Base classifier."""
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Pick(model, ["pixel_values"], "logits").eval(), {"data": torch.randn(1, 3, 224, 224)}


def whisper_encoder() -> Network:
    """The trained encoder of Whisper-tiny on 30 seconds of features."""
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    return Pick(model, ["input_features"], "last_hidden_state").eval(), {"data": torch.randn(1, 80, 3000) / 2}


BENCHMARKS: dict[str, Callable[[], Network]] = {
    "resnet34": vision("resnet34"),
    "resnet50": vision("resnet50"),
    "mobilenet_v2": vision("mobilenet_v2"),
    "mobilenet_v3_large": vision("mobilenet_v3_large"),
    "minilm": minilm,
    "vit_tiny": from_timm("vit_tiny_patch16_224"),
    "unet": lambda: calibrated(UNet(), 3, 128, 128),
    "keyword_spotter": keyword_spotter,
}

ZOO: dict[str, Callable[[], Network]] = {
    "resnet18_trained": from_timm("resnet18.a1_in1k", trained=True),
    "resnet50_trained": from_timm("resnet50.a1_in1k", trained=True),
    "mobilenetv2_100": from_timm("mobilenetv2_100"),
    "mobilenet_v3_small": vision("mobilenet_v3_small"),
    "efficientnet_b0": vision("efficientnet_b0"),
    "regnet_y_400mf": vision("regnet_y_400mf"),
    "densenet121": vision("densenet121"),
    "shufflenet_v2": vision("shufflenet_v2_x1_0"),
    "inception_v3": vision("inception_v3", 299, aux_logits=False, init_weights=False),
    "convnext_tiny": vision("convnext_tiny", layer_scale=0.5),
    "swin_t": vision("swin_t"),
    "deeplab_v3": segmenter,
    "llama": llama,
    "bilstm": lambda: (BiLstm().eval(), {"data": torch.randn(1, 50, 80)}),
    "separator": lambda: calibrated(Separator(), 1, 16000),
    "unet3d": lambda: calibrated(UNet3d(), 1, 32, 32, 32),
    "pointnet": lambda: calibrated(PointNet(), 3, 1024),
    "retriever": lambda: (Retriever().eval(), {"query": torch.randn(1, 384), "documents": torch.randn(20000, 128)}),
    "vit_base_trained": vit_base,
    "distilgpt2_trained": distilgpt2,
    "whisper_encoder_trained": whisper_encoder,
}
