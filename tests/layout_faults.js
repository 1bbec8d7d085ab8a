// Lists the text that is too small, cut off, overlapped or stacked, in a page and in its pictures.
async () => {
  const faults = [];
  const check = (pieces, frame) => {
    for (const [k, a] of pieces.entries()) {
      const { left, right, top, bottom } = a.box;
      if (a.size < 10) faults.push(`${a.size.toFixed(1)} px: ${a.text}`);
      if (left < frame.left - 1 || right > frame.right + 1 || top < frame.top - 2 || bottom > frame.bottom + 2)
        faults.push(`cut off: ${a.text}`);
      for (const b of pieces.slice(k + 1)) {
        const across = Math.min(right, b.box.right) - Math.max(left, b.box.left);
        const down = Math.min(bottom, b.box.bottom) - Math.max(top, b.box.top);
        // A line's box is a little taller than its letters.
        if (Math.min(across, down) > 0.2 * a.size) faults.push(`overlap: ${a.text} | ${b.text}`);
      }
    }
  };

  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  await Promise.all([...document.images].map((image) => image.decode()));
  const pieces = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const [text, range] = [node.data.trim(), new Range()];
    range.selectNodeContents(node);
    const lines = text ? [...range.getClientRects()].filter((box) => box.width > 0) : [];
    if (lines.length > 2 && lines.length > [...text].length / 4) faults.push(`stacked: ${text}`);
    const size = parseFloat(getComputedStyle(node.parentElement).fontSize);
    pieces.push(...lines.map((box) => ({ text, box, size })));
  }
  const width = document.documentElement.clientWidth;
  check(pieces, { left: 0, right: width, top: -Infinity, bottom: Infinity });
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");

  for (const image of document.images) {
    const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), (c) => c.charCodeAt(0));
    const parsed = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    const svg = document.body.appendChild(parsed.documentElement);
    Object.assign(svg.style, { width: `${image.width}px`, height: `${image.height}px` });
    const scale = image.width / svg.viewBox.baseVal.width;
    const sizeOf = (element) => scale * parseFloat(getComputedStyle(element).fontSize);
    const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent.trim());
    check(
      texts.map((text) => ({
        text: `${text.textContent} (${image.alt})`,
        box: text.getBoundingClientRect(),
        size: Math.min(...(text.children.length ? [...text.children] : [text]).map(sizeOf)),
      })),
      svg.getBoundingClientRect(),
    );
    svg.remove();
  }
  return faults.slice(0, 12);
}
