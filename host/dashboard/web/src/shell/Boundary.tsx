import { Component, type ReactNode } from "react";
import { Failure } from "../ui/Failure";

/** Keeps a fault in one view from blanking the page. */
export class Boundary extends Component<{ children: ReactNode }, { error: Error | null }> {
  state: { error: Error | null } = { error: null };

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Failure problem={{ message: "This view could not be drawn", remedy: this.state.error.message }}>
        <button onClick={() => location.reload()}>Reload</button>
      </Failure>
    );
  }
}
