"""From failed tests to their likely causes. One fault fails many tests, and is named once."""

from collections.abc import Sequence
from typing import NamedTuple

from aftools.rig.outcomes import Outcome, Status
from aftools.rig.suite import FOCUS_TESTS, TESTS

CALIBRATION = "calibration"


class Cause(NamedTuple):
    """A fault, the test that shows it, and the other failed tests that follow from it."""

    code: str
    summary: str
    advice: str
    test: str
    evidence: str
    effects: tuple[str, ...] = ()


class _Rule(NamedTuple):
    code: str
    test: str
    metric: str | None
    """The measurement that shows the fault by failing. None is any failure of the test."""
    summary: str
    advice: str
    upsets: tuple[str, ...] = ()
    """The other tests that the fault can fail."""


_FOCUS = tuple(FOCUS_TESTS)
_SWEPT = ("hysteresis", "field_tilt", "phase_polarity", "phase_gain", "sharpness", CALIBRATION)

# A fault comes before any that it can imitate.
_RULES = (
    _Rule(
        "dead-lens",
        "",
        None,
        "The lens does not bring the chart into focus",
        "Check the VCM's supply and wiring, any cap or film on the lens, and that a lit chart "
        "fills the frame.",
        (*TESTS, CALIBRATION),
    ),
    _Rule(
        "swapped-views",
        "phase_polarity",
        "sign against the profile's",
        "The left and right views are swapped",
        "Check the sensor's flip settings and the order of its channels. If every unit does this, "
        "the sign of the profile's disparity_per_dioptre is wrong.",
        _FOCUS,
    ),
    _Rule(
        "slow-coil",
        "step_response",
        "settling time",
        "The lens settles too slowly",
        "Check the VCM driver's ringing control and supply, and the lens's damping.",
        (*_SWEPT, *_FOCUS),
    ),
    _Rule(
        "extra-latency",
        "step_response",
        "latency error",
        "The lens answers after another number of frames than its profile says",
        "Check the exposure, the frame rate and the lens path. If every unit does this, correct "
        "the profile's latency_frames.",
        _FOCUS,
    ),
    _Rule(
        "sticky-coil",
        "hysteresis",
        "hysteresis",
        "The lens sticks: it lands in a different place from each direction",
        "Look for dust, glue or a bent spring in the VCM.",
        ("step_response", *_SWEPT, *_FOCUS),
    ),
    _Rule(
        "tilted-sensor",
        "field_tilt",
        "tilt, middle to edge",
        "The sensor is tilted against the lens",
        "Seat the module again and retest. If every unit tilts the same way, square the chart.",
        ("sharpness", *_FOCUS),
    ),
    _Rule(
        "wrong-gain",
        "phase_gain",
        "gain error",
        "The phase gain is not the profile's",
        "Check that this is the right lens and sensor mode. If every unit is off alike, correct "
        "the profile's disparity_per_dioptre.",
        _FOCUS,
    ),
    _Rule(
        "phase-offset",
        "phase_gain",
        "offset error",
        "Phase reads zero away from best focus",
        "Check the alignment of the lens with the sensor. Calibration can allow for the offset.",
        _FOCUS,
    ),
    _Rule(
        "soft-lens",
        "sharpness",
        "MTF50",
        "The picture is soft even at best focus",
        "Clean the lens, look for a film or a tilted element, and check the chart's print.",
        _FOCUS,
    ),
    _Rule(
        "shifted-infinity",
        "accuracy",
        "lens scale error",
        "The lens focuses at other distances than its scale says",
        "Check the barrel's height and the rig's distances. Calibration can move the scale.",
        _FOCUS,
    ),
    _Rule(
        "inaccurate-focus",
        "accuracy",
        None,
        "Autofocus ends away from best focus",
        "Calibrate the unit, and check that the chart is still and evenly lit.",
        _FOCUS,
    ),
    *(
        _Rule(test.replace("_", "-"), test, None, summary, advice)
        for test, summary, advice in (
            ("time_to_focus", "Autofocus is slow or gives up", "Check the light and the profile."),
            ("repeatability", "Searches end in different places", "Check for vibration."),
            ("hunting", "The lens does not rest", "Check for flicker and vibration."),
            (
                "low_light",
                "Autofocus fails in low light",
                "Check the sensor's noise and light.low.",
            ),
            ("tracking", "The lens lags a moving chart", "Check target.tracking_s and the stage."),
        )
    ),
)


def diagnose(outcomes: Sequence[Outcome]) -> list[Cause]:
    """The likeliest cause first. Every failed test shows a cause or follows from one."""
    failed = [outcome for outcome in outcomes if outcome.status is Status.FAILED]
    causes: list[Cause] = []
    explained: set[str] = set()
    for rule in _RULES:
        shown = next((o for o in failed if o.name not in explained and _shows(rule, o)), None)
        if shown is not None:
            taken = explained | {shown.name, *(cause.test for cause in causes)}
            effects = tuple(o.name for o in failed if o.name in set(rule.upsets) - taken)
            evidence = _evidence(rule, shown)
            causes.append(
                Cause(rule.code, rule.summary, rule.advice, shown.name, evidence, effects)
            )
            explained |= {*effects, *([shown.name] if shown.name in FOCUS_TESTS else [])}
    explained |= {cause.test for cause in causes}
    for outcome in failed:  # the user's own tests, and modules that could not be measured
        if outcome.name not in explained:
            alike = (o.name for o in failed if o.message == outcome.message and o is not outcome)
            effects = tuple(name for name in alike if name not in explained)
            is_measured = outcome.findings.metrics or outcome.name not in TESTS
            summary = (
                f"{outcome.name} {'failed' if is_measured else 'could not measure the module'}"
            )
            causes.append(Cause(outcome.name, summary, "", outcome.name, outcome.message, effects))
            explained |= {outcome.name, *effects}
    return causes


def _shows(rule: _Rule, outcome: Outcome) -> bool:
    if outcome.cause is not None or outcome.name != rule.test:
        return outcome.cause == rule.code
    failing = [metric.name for metric in outcome.findings.metrics if not metric.passed]
    return rule.metric in failing if rule.metric else bool(failing)


def _evidence(rule: _Rule, outcome: Outcome) -> str:
    metrics = {metric.name: metric for metric in outcome.findings.metrics}
    if (shown := metrics.get(rule.metric or "")) is None:
        return outcome.message
    source = metrics.get(shown.name.removesuffix(" error"), shown)
    if rule.code == "swapped-views":
        source = metrics["signed gain"]
    if source is shown or source.expected is None:
        return str(shown)
    against = f"{source.name} {source.reading}, expected {source.format(source.expected)}"
    return against if rule.code == "swapped-views" else f"{against}: {shown}"
