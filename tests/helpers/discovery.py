"""Finding every control on a page by its widget type, and changing it as a user would."""

from typing import NamedTuple

from playwright.sync_api import expect

from .browser import wait_until_rendered

_READ_CONTROLS_SCRIPT = """() => {
  const readText = element => element?.textContent.trim() ?? '';
  const readers = {
    stSelectbox: widget => widget.querySelector('input').value,
    stNumberInput: widget => widget.querySelector('input').value,
    stTextInput: widget => widget.querySelector('input').value,
    stCheckbox: widget => widget.querySelector('input').checked,
    stSlider: widget => widget.querySelector('input').ariaValueText,
    stMultiSelect: widget => [...widget.querySelectorAll('[data-tag]')].map(tag => tag.ariaLabel),
    stRadio: widget => readText(widget.querySelector('label[data-selected]')),
    stButtonGroup: widget => readText(widget.querySelector('button[data-selected]')),
  };
  const roots = ':is([data-testid=stMain], [data-testid=stPopoverBody])';
  return Object.entries(readers).flatMap(([kind, readValue]) =>
    [...document.querySelectorAll(`${roots} [data-testid=${kind}]`)].map(widget => [
      kind,
      readText(widget.querySelector('[data-testid=stWidgetLabel] [data-testid=stMarkdownContainer]')),
      widget.closest('[data-testid=stElementContainer]').className.match(/st-key-(\\S+)/)?.[1] ?? '',
      readValue(widget),
      !widget.querySelector('input:disabled'),
      !!widget.closest('[data-testid=stPopoverBody]'),
    ]));
}"""


class Control(NamedTuple):
    """A widget as the page shows it. `kind` is its test id, and `key` its widget key as a CSS class."""

    kind: str
    label: str
    key: str
    value: str | bool | list[str]
    is_enabled: bool
    is_in_popover: bool


def read_controls(page):
    """Return the controls of the main area, those in closed expanders included, and of an open popover."""
    expect(page.get_by_test_id("stMain").get_by_test_id("stSkeleton")).to_have_count(0)
    return [Control(*fields) for fields in page.evaluate(_READ_CONTROLS_SCRIPT)]


def change_control(page, control, rng, excluded_options=()):
    """Give `control` another value, and return the value that it should then show."""
    label = page.get_by_test_id("stWidgetLabel").get_by_text(control.label, exact=True)
    widget = page.get_by_test_id(control.kind).filter(has=label).first
    for summary in page.locator("details:not([open])").filter(has=label).locator("> summary").all()[:1]:
        summary.click()
    # A scroll event closes an open dropdown, so the scroll and any animation must end first.
    widget.hover()
    field = widget.locator("input").first
    match control.kind:
        case "stCheckbox":
            field.press("Space")
            value = not control.value
        case "stSlider":
            is_at_maximum = float(field.input_value()) >= float(field.get_attribute("max"))
            field.press("ArrowLeft" if is_at_maximum else "ArrowRight")
            value = field.get_attribute("aria-valuetext")
            wait_until_rendered(page)
            expect(field, "a slider must keep the focus for the next key press").to_be_focused()
        case "stNumberInput" | "stTextInput":
            is_number = control.kind == "stNumberInput"
            value = _sample_number(field, control.value, rng) if is_number else f"text {rng.randrange(1000)}"
            field.fill(value)
            field.press("Enter")
        case "stRadio" | "stButtonGroup":
            options = widget.locator("[data-testid=stRadioOption], button[data-variant]")
            value = _click_option(options, rng, [control.value, *excluded_options]) or control.value
        case "stMultiSelect" if control.value:
            *value, removed_value = control.value
            widget.get_by_role("button", name=f"Remove {removed_value}", exact=True).click()
        case _:
            wait_until_rendered(page)
            widget.get_by_role("button", name="Open").click()
            expect(page.get_by_role("option").first).to_be_visible()
            option = _click_option(page.get_by_role("option"), rng, [control.value, "Select all"])
            value = control.value if option is None else [option] if control.value == [] else option
    wait_until_rendered(page)
    if page.get_by_role("listbox").count():
        page.keyboard.press("Escape")
    return value


def _sample_number(field, text, rng):
    """Return a number, as text, that is one step from `text` and within the bounds of `field`."""
    minimum, maximum, step = (
        float(field.get_attribute(name) or default)
        for name, default in (("min", "-inf"), ("max", "inf"), ("step", "1"))
    )
    numbers = [round(float(text or 50) + sign * step, 6) for sign in (-1, 1)]
    return f"{rng.choice([number for number in numbers if minimum <= number <= maximum]):g}"


def _click_option(options, rng, excluded_titles):
    """Click one of `options` whose title is not in `excluded_titles`, and return its title, or None."""
    titles = [title.strip() for title in options.all_text_contents()]
    if not (indices := [index for index, title in enumerate(titles) if title not in excluded_titles]):
        return None
    options.nth(index := rng.choice(indices)).click()
    return titles[index]
