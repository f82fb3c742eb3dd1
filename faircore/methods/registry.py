"""The method registry, from which the dashboard, the command line and the benchmarks list methods."""

from dataclasses import replace

from faircore.errors import InputError
from faircore.methods.card import Knob, MethodCard

_PENALTY = Knob("Weight of our added penalties (0 turns off all our terms)", 1.0, (0, 1, 4))
_HGR = Knob("Weight that keeps outcomes out of inferred groups (λ)", 0.5, (0, 0.5, 2))

_WOD = MethodCard(
    name="wod",
    title="fairGNN-WOD",
    kind="framework",
    idea="Infers groups from the network, even with none recorded. It then sorts what it learns into "
    "channels, masks the one that holds the group, and penalises any link between group and score.",
    added="We add a penalty on the gap in decisions, erase the group from all that the mask leaves open, "
    "and train the channels to differ.",
    source="Wang et al., “fairGNN-WOD: Fair Graph Learning Without Demographics”, IJCAI 2025",
    estimator="faircore.methods.wod:FairGnnWod",
    demographics="optional",
    infers_groups=True,
    strength=Knob("Weight of the fairness terms (β)", 0.5, (0, 0.02, 0.05, 0.1, 0.5, 2)),
    parameters={
        "alpha": Knob("Weight of channel separation (α)", 0.1, (0, 0.01, 0.1, 1, 10)),
        "channels": Knob("Number of channels", 4, (2, 4, 6, 8), minimum=1, maximum=16),
        "hgr": _HGR,
        "penalty": _PENALTY,
    },
)

_DFGR = MethodCard(
    name="dfgr",
    title="DFGR",
    kind="framework",
    idea="Learns groups from those that are recorded, or from clues. It then describes everyone as "
    "a mix of a few typical people (prototypes) that all groups use alike, and decides from that mix.",
    added="We add penalties on the gap in decisions, and on group information in the mix.",
    source="Wang et al., “Fairness-Aware Graph Representation Learning with Limited Demographic Information”",
    estimator="faircore.methods.dfgr:Dfgr",
    demographics="required",
    infers_groups=True,
    strength=Knob("Weight of the fairness terms (b)", 0.1, (0, 0.005, 0.01, 0.03, 0.1, 0.5)),
    parameters={
        "a": Knob("Weight of link reconstruction (a)", 0.1, (0, 0.01, 0.1, 1, 10)),
        "prototypes": Knob("Number of prototypes", 12, (5, 10, 12, 15, 20, 25), minimum=2, maximum=64),
        "penalty": _PENALTY,
    },
    fixed={"adaptive": 1},
)

_BASELINES = (
    MethodCard(
        name="fairgnn",
        title="FairGNN",
        kind="baseline",
        idea="Estimates the missing groups from the recorded ones. It then penalises any link between group "
        "and score, and learns to fool a second model that tries to guess the group.",
        source="Dai and Wang, WSDM 2021",
        estimator="faircore.methods.baselines.fairgnn:FairGnn",
        demographics="required",
        infers_groups=True,
        strength=Knob("Weight of the link between group and score (α)", 10.0, (0, 1, 10, 50, 100)),
        parameters={"adversary": Knob("Weight of fooling the group guesser (β)", 1.0)},
    ),
    MethodCard(
        name="fairgkd",
        title="FairGKD",
        kind="baseline",
        idea="Trains one model on the columns alone and one on the links alone, in the belief that each is "
        "less biased than a model of both. The final model learns to copy the pair.",
        source="Zhu et al., 2024",
        estimator="faircore.methods.baselines.fairgkd:FairGkd",
        strength=Knob("Weight of copying the two models (κ)", 1.0, (0, 0.1, 1, 10)),
    ),
    MethodCard(
        name="fairac",
        title="FairAC",
        kind="baseline",
        idea="Rewrites each person's columns as a code from which the group is hard to guess, and decides "
        "from the codes. It can fill in a missing code from a person's neighbours.",
        source="Guo, Chu and Li, ICLR 2023",
        estimator="faircore.methods.baselines.fairac:FairAc",
        demographics="required",
        strength=Knob("Weight of hiding the group (β)", 1.0, (0, 0.2, 0.5, 0.7, 1, 5, 25)),
        parameters={"hidden_features": Knob("Share of people whose columns are hidden", 0.0, maximum=0.9)},
    ),
    MethodCard(
        name="fairrf",
        title="FairRF",
        kind="baseline",
        idea="Stops the score from following columns that are related to the group. Name those columns, or "
        "it picks them from the recorded groups.",
        source="Zhao et al., WSDM 2022",
        estimator="faircore.methods.baselines.fairrf:FairRf",
        demographics="optional",
        strength=Knob("Weight of the related columns' penalty (η)", 0.3, (0, 0.1, 0.3, 1, 3)),
        parameters={
            "related": Knob("Columns related to the group", ()),
            "evenness": Knob("How evenly the penalty is spread over them (β)", 0.5, minimum=0.001),
        },
    ),
    MethodCard(
        name="ksmote",
        title="KSMOTE",
        kind="baseline",
        idea="Sorts people into clusters by their columns, and adds made-up people until both outcomes are "
        "equally common in each cluster. It never looks at groups.",
        source="Yan, Kao and Ferrara, CIKM 2020",
        estimator="faircore.methods.baselines.ksmote:Ksmote",
        strength=Knob("Neighbours in each made-up person (k)", 5, (1, 3, 5, 10, 20), minimum=1, maximum=50),
    ),
    MethodCard(
        name="fairkd",
        title="FairKD",
        kind="baseline",
        idea="Trains a large model that learns the outcomes by heart, then a small one on its softened "
        "answers. That shifts weight towards hard cases. It never looks at groups.",
        source="Chai, Jang and Wang, NeurIPS 2022",
        estimator="faircore.methods.baselines.fairkd:FairKd",
        strength=Knob("Weight of the large model's answers (α)", 0.5, (0, 0.25, 0.5, 0.75, 1), maximum=1),
        parameters={"temperature": Knob("How far its answers are softened (τ)", 4.0, minimum=0.1)},
    ),
    MethodCard(
        name="reckoner",
        title="Reckoner",
        kind="baseline",
        idea="Assumes that gaps are widest where a model is surest. It adds learnt noise, and pulls a model "
        "of the clear cases towards a model of the doubtful ones. It never looks at groups.",
        source="Ni et al., FAccT 2024",
        estimator="faircore.methods.baselines.reckoner:Reckoner",
        strength=Knob("Pull towards the doubtful model (ρ)", 0.001, (0, 0.001, 0.003, 0.01, 0.03), maximum=1),
    ),
)

_GAPCAP = MethodCard(
    name="gapcap",
    title="GapCap",
    kind="ours",
    idea="Takes the largest gap that you accept, and moves the bar by each person's likely group just far "
    "enough to meet it. As many people are selected as before.",
    source="This project",
    estimator="faircore.methods.gapcap.estimator:GapCap",
    demographics="required",
    decides_with_group=True,
    tunes_gap_on_validation=True,
    infers_groups=True,
    strength=Knob("Largest accepted gap", 0.0, (0, 0.01, 0.02, 0.05, 0.1, 0.2), maximum=1),
    parameters={
        "parity": Knob("Limit the parity gap (1 or 0)", 1, maximum=1),
        "opportunity": Knob("Limit the equal opportunity gap (1 or 0)", 0, maximum=1),
    },
)


_GAP_PENALTY = MethodCard(
    name="penalty",
    title="Gap penalty alone",
    kind="ours",
    idea="The backbone with our penalty on the gap in decisions, and no channels or prototypes. It infers "
    "groups as fairGNN-WOD does.",
    source="This project",
    estimator="faircore.methods.penalty:GapPenalty",
    demographics="optional",
    infers_groups=True,
    strength=Knob("Weight of the gap penalty", 0.5, (0, 0.02, 0.05, 0.1, 0.5, 2)),
    fixed={"hgr": _HGR.default},
)


def _build_ablation(full: MethodCard, suffix: str, removed_part: str, **fixed: float) -> MethodCard:
    """Return the card of `full` with the parameters `fixed`, or with its strength at 0 if there are none."""
    return replace(
        full,
        name=f"{full.name}-{suffix}",
        title=f"{full.title} without {removed_part}",
        kind="ablation",
        idea=f"{full.title} without {removed_part}.",
        added=full.added if fixed and "penalty" not in fixed else "",
        strength=full.strength if fixed else None,
        parameters={name: knob for name, knob in full.parameters.items() if name not in fixed},
        fixed={**full.fixed, **fixed},
        ablation_of=full.name,
        removed_part=removed_part,
    )


_CARDS = (
    MethodCard(
        name="constant",
        title="Same answer for everyone",
        kind="reference",
        idea="Gives everyone the commoner outcome. It has no gap and no use, and any model must beat it.",
        source="A reference point",
        estimator="faircore.methods.constant:Constant",
    ),
    MethodCard(
        name="unconstrained",
        title="Unconstrained",
        kind="reference",
        idea="The study's backbone, trained for accuracy alone. The cost of fairness is measured against it.",
        source="A reference point",
        estimator="faircore.methods.reference:Unconstrained",
    ),
    MethodCard(
        name="gcn",
        title="GCN",
        kind="reference",
        idea="A standard graph network that averages each person with their neighbours. It ignores fairness.",
        source="Kipf and Welling, ICLR 2017",
        estimator="faircore.methods.reference:Gcn",
    ),
    MethodCard(
        name="gin",
        title="GIN",
        kind="reference",
        idea="A standard graph network that adds up each person's neighbours. It ignores fairness.",
        source="Xu et al., ICLR 2019",
        estimator="faircore.methods.reference:Gin",
    ),
    _WOD,
    _DFGR,
    *_BASELINES,
    _GAPCAP,
    _GAP_PENALTY,
    _build_ablation(_WOD, "ny", "the outcome filter on inferred groups", hgr=0),
    _build_ablation(_WOD, "ni", "separate channels", channels=1, alpha=0),
    _build_ablation(_WOD, "nf", "its fairness terms"),
    _build_ablation(_WOD, "paper", "our added penalty", penalty=0),
    _build_ablation(_DFGR, "nf", "its fairness terms"),
    _build_ablation(_DFGR, "ng", "link reconstruction", a=0),
    _build_ablation(_DFGR, "na", "confidence weights", adaptive=0),
    _build_ablation(_DFGR, "paper", "our added penalty", penalty=0),
)

METHODS: dict[str, MethodCard] = {card.name: card for card in _CARDS}


def get_method_card(name: str) -> MethodCard:
    """Return the card of the method `name`, or raise `InputError`."""
    if name not in METHODS:
        raise InputError(f"There is no method “{name}”. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
