"""What to use instead of the names in `torch.nn` that we lack. `autograd/missing.py` raises the errors."""

_OWN_MODULE = "a module of your own, made of tensor ops"
_GELU = "x * tr.sigmoid(1.702 * x), which is close to GELU"

NN = {
    "ModuleDict ParameterList ParameterDict": "nn.ModuleList, or one attribute for each member",
    "Conv1d Conv2d MaxPool1d MaxPool2d Bilinear": _OWN_MODULE,
    "Transformer TransformerEncoder TransformerEncoderLayer MultiheadAttention": _OWN_MODULE,
    "BatchNorm1d BatchNorm2d GroupNorm RMSNorm": "nn.LayerNorm",
    "LeakyReLU ELU SiLU PReLU": "nn.ReLU, or tensor ops such as tr.maximum(x, 0.01 * x)",
    "GELU": _GELU,
    "Identity": "nn.Sequential()",
    "Flatten": "x.flatten(1)",
    "LazyLinear": "nn.Linear, with its input size",
    "BCELoss": "nn.BCEWithLogitsLoss, without the sigmoid",
    "L1Loss SmoothL1Loss HuberLoss KLDivLoss CTCLoss": "tensor ops, as in (input - target).abs().mean()",
    "DataParallel": "the model as it is",
}
FUNCTIONAL = {
    "leaky_relu elu silu": "tensor ops, as in tr.maximum(x, 0.01 * x)",
    "gelu": _GELU,
    "logsigmoid": "-F.softplus(-x)",
    "binary_cross_entropy": "binary_cross_entropy_with_logits, without the sigmoid",
    "l1_loss smooth_l1_loss huber_loss kl_div": "tensor ops, as in (input - target).abs().mean()",
    "normalize cosine_similarity": "x / x.norm(dim=-1, keepdim=True)",
    "pad": "tr.cat with tr.zeros",
    "scaled_dot_product_attention": "F.softmax(q @ k.transpose(-2, -1) / q.size(-1) ** 0.5, -1) @ v",
    "batch_norm": "layer_norm",
}
INIT = {
    "kaiming_uniform_ kaiming_normal_": "normal_(w, std=(2 / w.size(1)) ** 0.5)",
    "trunc_normal_": "normal_, and then w.data.clamp_(a, b)",
    "eye_": "w.data.copy_(tr.eye(*w.shape))",
    "calculate_gain": "the number itself: 5 / 3 for tanh, 2 ** 0.5 for ReLU, 1 for a sigmoid",
}
UTILS = {
    "rnn": "a padded tensor, and layer(x, lengths=…) in place of a packed sequence",
    "clip_grad_norm": "clip_grad_norm_",
    "parameters_to_vector": "tr.cat([p.flatten() for p in model.parameters()])",
}
MODULE = {
    "cuda compile": "the CPU as it is: leave this call out",
    "half": "float() or double()",
    "apply children modules named_children named_modules": "a loop over named_parameters()",
    "register_buffer buffers": "a plain attribute, which state_dict() leaves out",
    "register_parameter add_module": "setattr(module, name, member)",
    "register_forward_hook register_full_backward_hook": "tr.trace_steps(), or retain_grad()",
}
