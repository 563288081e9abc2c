#!/bin/sh
cat /app/* | xargs | grep -cx a.test >/logs/verifier/reward.txt
