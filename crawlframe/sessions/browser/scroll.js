// Goes to the end of the page, and gives its scroll listeners and observers two frames in which to notice.
new Promise((done) => {
  window.scrollTo({ top: (document.scrollingElement ?? document.documentElement).scrollHeight, behavior: "instant" });
  requestAnimationFrame(() => requestAnimationFrame(() => done()));
});
