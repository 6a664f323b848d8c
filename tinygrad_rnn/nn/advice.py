"""What to use in place of the names in `torch.nn` that we lack. The tests run all code in backticks against PyTorch."""

from ..tensors.advice import CPU

_OWN_MODULE = "a module of your own, made of tensor ops"
_ACTIVATIONS = {
    ("LeakyReLU", "leaky_relu"): "`tr.maximum(x, 0.01 * x)`",
    ("ELU", "elu"): "`tr.where(x > 0, x, x.clamp(max=0).exp() - 1)`",
    ("SiLU", "silu"): "`x * x.sigmoid()`",
    ("GELU", "gelu"): "its tanh form, `x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()) / 2`",
    ("LogSigmoid", "logsigmoid"): "`-F.softplus(-x)`",
    ("L1Loss", "l1_loss"): "`(x - y).abs().mean()`",
    ("SmoothL1Loss HuberLoss", "smooth_l1_loss huber_loss"): (
        "`tr.where((x - y).abs() < 1, (x - y) ** 2 / 2, (x - y).abs() - 0.5).mean()`"
    ),
}

NN = {module: instead for (module, _), instead in _ACTIVATIONS.items()} | {
    "ModuleDict ParameterList ParameterDict": "nn.ModuleList, or one attribute for each member",
    "Conv1d Conv2d MaxPool1d MaxPool2d Bilinear PReLU KLDivLoss CTCLoss": _OWN_MODULE,
    "Transformer TransformerEncoder TransformerEncoderLayer MultiheadAttention": _OWN_MODULE,
    "BatchNorm1d BatchNorm2d GroupNorm RMSNorm": "another norm, nn.LayerNorm",
    "Identity": "`nn.Sequential()(x)`",
    "Flatten": "`x.flatten(1)`",
    "LazyLinear": "nn.Linear, with its input size",
    "DataParallel": "the model as it is",
}
FUNCTIONAL = {function: instead for (_, function), instead in _ACTIVATIONS.items()} | {
    "normalize": "`x / x.norm(dim=dim, keepdim=True).clamp(min=1e-12)`",
    "cosine_similarity": "`(x * y).sum(dim) / (x.norm(dim=dim) * y.norm(dim=dim))`",
    "pad": "tr.cat with tr.zeros",
    "scaled_dot_product_attention": "`(x @ y.transpose(-2, -1) / x.size(-1) ** 0.5).softmax(-1) @ z`",
    "batch_norm": "another norm, layer_norm",
}
INIT = {
    "kaiming_normal_": "`x.data.normal_(0, (2 / x.size(1)) ** 0.5)`",
    "kaiming_uniform_": "`x.data.uniform_(-((6 / x.size(1)) ** 0.5), (6 / x.size(1)) ** 0.5)`",
    "trunc_normal_": "normal_, and draw again the elements that fall outside the bounds",
    "eye_": "`x.data.copy_(tr.eye(*x.shape))`",
    "calculate_gain": "the number itself, which for tanh is `5 / 3`",
}
UTILS = {
    "clip_grad_norm": "clip_grad_norm_",
    "parameters_to_vector": "`tr.cat([p.flatten() for p in model.parameters()])`",
}
PACKING = {
    "pack_padded_sequence pad_packed_sequence pack_sequence unpack_sequence PackedSequence": (
        "a padded tensor, and layer(x, lengths=…) in place of a packed sequence"
    )
}
MODULE = {
    "cuda compile": CPU,
    "half": "float32 or float64",
    "apply children modules named_children named_modules": "a loop over named_parameters()",
    "register_buffer buffers": "a plain attribute, which state_dict() leaves out",
    "register_parameter add_module": "setattr(module, name, member)",
    "register_forward_hook register_full_backward_hook": "tr.trace_steps(), or retain_grad()",
}
