import type { ComponentProps } from "react";
import { useCanAct } from "../api/queries";

/** A button that needs the token. */
export function ActionButton({ disabled, title, ...rest }: ComponentProps<"button">) {
  const canAct = useCanAct();
  return <button {...rest} disabled={disabled || !canAct} title={canAct ? title : "Needs the token"} />;
}
