# See README.md beside this file.
name: gridward

x-gridward: &gridward
  image: gridward
  pull_policy: never
  build:
    context: ..
    dockerfile: packaging/Containerfile
  # Published ports can make every caller seem to come from the bridge. The gateway knows grids, and its own
  # simulators, by their addresses.
  network_mode: host

services:
  gateway:
    <<: *gridward
    volumes:
      - data:/var/lib/gridward
    restart: unless-stopped
    # The gateway gives the trips under way 75 s to end.
    stop_grace_period: 90s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # For `init`, which changes OpenSimulator's files. Each file that it writes keeps its owner.
  setup:
    <<: *gridward
    profiles: [setup]
    user: root
    volumes:
      - data:/var/lib/gridward
      # The same path on both sides, since `init` writes the hook's path into those files.
      - ${OPENSIM_DIR:-/opt/opensim}:${OPENSIM_DIR:-/opt/opensim}

volumes:
  data:
