// Sphinx cuts the excerpt of a search result from the whole page, with its menus and raw LaTeX.
// This gives it only what a reader reads.

// biome-ignore lint/correctness/noUndeclaredVariables: Sphinx's searchtools.js declares it.
Search.htmlToText = (html, anchor) => {
  const page = new DOMParser().parseFromString(html, "text/html");
  const unread =
    ".headerlink, .viewcode-link, script, noscript, style, details.hide, .frame-controls";
  for (const element of page.querySelectorAll(unread)) element.remove();
  for (const formula of page.querySelectorAll(".math")) {
    const latex = formula.textContent.trim().slice(2, -2);
    formula.textContent = /[\\{]/.test(latex) ? "…" : latex;
  }
  const target = page.getElementById(anchor?.slice(1)) ?? page.querySelector("article");
  const text = (target.closest("dl.py") ?? target).textContent;
  return text.replace(/\s+/g, " ");
};
