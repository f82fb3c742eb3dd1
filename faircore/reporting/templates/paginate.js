// Enforces the page budget. It is measured in the browser, because heights depend on the reader's fonts.
const PAGE_HEIGHT = 930; // In pixels: the printable height of Letter, which is less than that of A4.
const MIN_FONT_SIZE = 7, MAX_EVIDENCE_PAGES = 4;

function shrinkUntil(element, isFitting) {
  const initialSize = parseFloat(getComputedStyle(element).fontSize);
  for (let size = initialSize; !isFitting() && size >= MIN_FONT_SIZE; size -= 0.25) {
    element.style.fontSize = `${size}px`;
  }
}

function getContentHeight(sheet) {
  return sheet.lastElementChild.getBoundingClientRect().bottom - sheet.firstElementChild.getBoundingClientRect().top;
}

// A section of evidence never breaks across pages. One that exceeds the budget becomes an appendix.
function moveExcessEvidence(evidence, appendices) {
  const firstAppendix = appendices.querySelector("section");
  const deciding = evidence.querySelector("section"), masthead = evidence.firstElementChild;
  if (deciding) shrinkUntil(deciding, () => masthead.offsetHeight + deciding.offsetHeight <= PAGE_HEIGHT);
  let pageCount = 1, usedHeight = 0;
  for (const element of [...evidence.children]) {
    const height = element.offsetHeight, startsPage = usedHeight + height > PAGE_HEIGHT;
    if (height > PAGE_HEIGHT || (startsPage && pageCount === MAX_EVIDENCE_PAGES)) {
      firstAppendix.before(element);
    } else {
      pageCount += startsPage;
      usedHeight = height + (startsPage ? 0 : usedHeight);
    }
  }
}

const firstPage = document.getElementById("first-page");
if (getContentHeight(firstPage) > PAGE_HEIGHT) document.getElementById("first-page-terms").remove();
shrinkUntil(firstPage, () => getContentHeight(firstPage) <= PAGE_HEIGHT);
for (const table of document.querySelectorAll("table")) {
  shrinkUntil(table, () => table.offsetWidth <= table.parentElement.clientWidth);
}
if (document.getElementById("evidence")) {
  moveExcessEvidence(document.getElementById("evidence"), document.getElementById("appendices"));
}
