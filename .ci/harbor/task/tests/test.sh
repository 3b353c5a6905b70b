#!/usr/bin/env bash
reward=0
if [[ $(</app/bird.txt) == heron ]] && kill "$(</app/server.pid)"; then
    reward=1
fi
echo "$reward" >/logs/verifier/reward.txt
