#!/bin/sh
cd /srv/total || exit
echo "$(./total.sh) $(stat -c %U total.sh)" | grep -cx "55 worker" >/logs/verifier/reward.txt
