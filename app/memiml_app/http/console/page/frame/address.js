// The part of the address after "#", which says what is on view.

import { useEffect, useState } from "preact/hooks";

export const linkTo = (place = {}) => `#${new URLSearchParams(place)}`;

export function goTo(place) {
  location.hash = linkTo(place);
}

export function useAddress() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}
