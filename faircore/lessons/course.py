"""The lessons of the Learn page, in order."""

from faircore.data.simulate import SCENARIOS
from faircore.data.splits import MISSINGNESS_LABELS
from faircore.lessons import results
from faircore.lessons.examples import EXAMPLE_DATASET, NETWORK_EXAMPLE_DATASET
from faircore.lessons.lesson import Lesson, LessonControl, LessonPlan
from faircore.studies.spec import StudySpec

_UNCONSTRAINED_SPEC = StudySpec(methods=("unconstrained",), seeds=1, missing=0)
_REMAINING_GAP_OPTIONS = ("Little or none of it", "Some of it", "Most or all of it")


def _build_plan(dataset: str, spec: StudySpec | None, **overrides: float) -> LessonPlan:
    """Plan a lesson on `dataset`, with `overrides` applied to its default simulation parameters."""
    parameters = SCENARIOS[dataset].default_parameters.model_copy(update=overrides) if overrides else None
    return LessonPlan(dataset, parameters, spec)


_SURVEY_LESSON = Lesson(
    name="survey",
    title="Then ask a few people",
    scenario="The bank audits its past decisions. Southsiders who were refused leave their community blank "
    "twice as often as anyone else, so the records show no gap. The auditor can ask a random sample.",
    question="What does the audit find?",
    options=("No large gap", "It cannot tell", "A large gap"),
    controls=(
        LessonControl(
            "asked",
            "People asked",
            0,
            options=("Nobody", *(str(results.WAVE_SIZE * count) for count in range(1, 5))),
            button=f"Ask {results.WAVE_SIZE} people",
        ),
        LessonControl("answering", "Who answers", 0, options=tuple(results.RESPONSE_RATES)),
    ),
    build_plan=lambda values: _build_plan(
        "lending", None, historical_bias=0.45, proxy_strength=0.1, homophily=0, links_per_person=0
    ),
    compute_result=results.evaluate_survey,
    explanation="No estimate can recover what the blanks hide. A random sample can, because its answers "
    "stand for everyone who left a blank, whatever their reason.",
    next_step="Press the button, wave after wave. Then let fewer people answer.",
)

LESSONS = (
    Lesson(
        name="column",
        title="Delete the column",
        scenario="A bank's past decisions held Southside back, though its people are just as creditworthy. "
        "The bank deletes the community column and trains a model on the rest, which includes home value.",
        question="How much of the old gap does the new model keep?",
        options=_REMAINING_GAP_OPTIONS,
        controls=(LessonControl("proxy", "How much the other columns reveal the community", 80, step=20),),
        build_plan=lambda values: _build_plan(
            "lending", _UNCONSTRAINED_SPEC, proxy_strength=values["proxy"] / 100, homophily=0
        ),
        compute_result=results.evaluate_deleted_column,
        explanation="To copy biased decisions, a model rebuilds the group from any column that stands in "
        "for it. Deleting the group hides the gap from the auditor, not the group from the model.",
        next_step="Turn the dial to 0%, so that no column stands in for the community.",
    ),
    Lesson(
        name="network",
        title="The network tells",
        scenario="Job seekers tend to know people from their own background. Nobody's background is "
        "recorded and no column hints at it. The only clue is who knows whom.",
        question="How well can a model sort people by background?",
        options=("No better than a coin toss", "Roughly", "Almost perfectly"),
        controls=(LessonControl("homophily", "How much people keep to their own group", 90),),
        build_plan=lambda values: _build_plan(
            "referrals",
            StudySpec(methods=("wod",), seeds=1, missing=1),
            homophily=values["homophily"] / 100,
            proxy_strength=0,
        ),
        compute_result=results.evaluate_network_inference,
        explanation="When people link to others like them, groups show up as clusters. That lets a model "
        "discriminate without a group column, and it lets a fair method push back without one.",
        next_step="Lower the dial until the clusters stop matching the groups.",
    ),
    Lesson(
        name="missing",
        title="Groups go missing",
        scenario="The bank now trains a model to close its gap, but many applicants leave their community "
        "blank. Here the links say nothing about community, so only the columns can give it away.",
        question="How much of the gap is left after the fair method has done its best?",
        options=_REMAINING_GAP_OPTIONS,
        controls=(
            LessonControl("missing", "Share of groups missing", 80),
            LessonControl("reason", "Why they are missing", 0, options=tuple(MISSINGNESS_LABELS.values())),
            LessonControl("clues", "Other clues", 0, options=("None", "Surnames and districts")),
        ),
        build_plan=lambda values: _build_plan(
            "lending-clues" if values["clues"] else "lending",
            StudySpec(
                methods=("unconstrained", "wod"),
                seeds=1,
                missing=values["missing"] / 100,
                reason=list(MISSINGNESS_LABELS)[values["reason"]],
            ),
            homophily=0,
        ),
        compute_result=results.evaluate_missing_groups,
        explanation="A few records go a long way, because they teach the method what each group looks like. "
        "With none it must guess, unless names and places give it clues. And when one group withholds more "
        "often, the records no longer resemble the people.",
        next_step="Go to 100% missing, then add the clues. At 80%, let one group withhold more often. "
        "Then ask a few people.",
        sequel=_SURVEY_LESSON,
    ),
    Lesson(
        name="zero",
        title="A gap of zero",
        scenario="The bank is told to get its gap to zero. It keeps its model, which ranks applicants, and "
        "changes only how many of them it approves.",
        question="What kind of model does that give?",
        options=("A small gap, and useful", "A small gap, and useless", "A gap that is still large"),
        controls=(LessonControl("approve", "Share of applicants approved", 100, step=5),),
        build_plan=lambda values: _build_plan("lending", _UNCONSTRAINED_SPEC),
        compute_result=results.evaluate_zero_gap,
        explanation="Giving everyone the same answer always has no gap. So a gap means little until you "
        "also know how useful the model is, and how many people it selects.",
        next_step="Slide down to 50%, then to 0%.",
    ),
    Lesson(
        name="pooling",
        title="A hidden gap",
        scenario="A firm hires for three jobs, and every one of them holds women to a higher bar. Women and "
        "men also tend to apply for different jobs. An auditor adds up all the hires.",
        question="What do the totals show?",
        options=("Women are hired less often", "No gap to speak of", "Women are hired more often"),
        controls=(LessonControl("sorting", "How much women favour the job that hires most", 50, maximum=80),),
        build_plan=lambda values: _build_plan(EXAMPLE_DATASET, None, job_sorting=values["sorting"] / 100),
        compute_result=results.evaluate_pooled_gap,
        explanation="A total mixes how people are treated with where they apply, so it can hide a gap, or "
        "invent one. Compare people who applied for the same job. Audit looks for this without being asked.",
        next_step="Turn the dial to 0%, then to 80%. No job changes how it hires.",
    ),
    Lesson(
        name="rewiring",
        title="Rewire the links",
        scenario="A firm promotes people for their merit and for having senior contacts. Men are more often "
        "senior, and staff mostly know their own sex. Now swap links at random, so that everyone keeps as "
        "many contacts.",
        question="How much of the gap in promotions is left?",
        options=_REMAINING_GAP_OPTIONS,
        controls=(LessonControl("rewired", "Share of links rewired", 100, step=25),),
        build_plan=lambda values: _build_plan(NETWORK_EXAMPLE_DATASET, None, homophily=0.85),
        compute_result=results.evaluate_rewiring,
        explanation="A rule that rewards contacts passes one group's advantage along its links. Swaps that "
        "keep the mixing of the sexes (dashed) leave the gap, so the mixing is what carries it.",
        next_step="Turn the dial to 0%, then back up. Nobody's own columns change.",
    ),
)
