// Light or dark: the system's choice, unless the reader made another.

const STORAGE_KEY = "pgtally.theme";

/** @param {HTMLSelectElement} choice */
export function offerThemes(choice) {
  const apply = () => (document.documentElement.dataset.theme = choice.value);
  choice.addEventListener("change", apply);
  try {
    choice.value = localStorage.getItem(STORAGE_KEY) ?? "system";
    choice.addEventListener("change", () => localStorage.setItem(STORAGE_KEY, choice.value));
  } catch {
    // The browser blocks storage: the choice lasts until the page is closed.
  }
  apply();
}
