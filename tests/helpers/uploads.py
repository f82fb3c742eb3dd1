"""Uploading files through the dashboard."""

from playwright.sync_api import expect

from .browser import wait_until_rendered


def upload_files(page, *files):
    """Upload the node file, then the edge file, each a path or an `Upload`. The Data page must be open."""
    source_radio = page.get_by_role("radio", name="Your own files")
    if not source_radio.is_checked():
        source_radio.click()
    file_inputs = page.locator("input[type=file]")
    expect(file_inputs.nth(1)).to_be_attached()
    for index, file in enumerate(files):
        set_input_file(page, file_inputs.nth(index), file)


def upload_on_audit_page(page, url, path):
    """Open the Audit page, which shows the upload form while there is no study, and upload `path`."""
    page.goto(f"{url}/audit")
    wait_until_rendered(page)
    set_input_file(page, page.locator("input[type=file]").first, path)


def set_input_file(page, file_input, file):
    """Upload `file`, a path or an `Upload`, through `file_input`, and wait for the resulting rerun."""
    if hasattr(file, "content"):
        file = {"name": file.name, "mimeType": "text/plain", "buffer": file.content}
    with page.expect_response(
        lambda response: "upload_file" in response.url and response.request.method == "PUT"
    ):
        file_input.set_input_files(file)
    wait_until_rendered(page)
