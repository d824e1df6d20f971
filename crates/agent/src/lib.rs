//! One Muster node: its inventory, its processes and their output.
