type Area = "localStorage" | "sessionStorage";

// A browser that blocks site data throws at the mere mention of its storage.

export function recall(area: Area, key: string): string | null {
  try {
    return window[area].getItem(key);
  } catch {
    return null;
  }
}

export function remember(area: Area, key: string, value: string) {
  try {
    window[area].setItem(key, value);
  } catch {
    // It then holds only until the page is reloaded.
  }
}
