#!/bin/sh
grep -cx "good morning" /app/greeting.txt >/logs/verifier/reward.txt || echo 0 >/logs/verifier/reward.txt
