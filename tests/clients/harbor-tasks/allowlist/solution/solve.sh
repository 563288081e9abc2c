#!/bin/sh
curl -sf -o a https://a.test
curl -sf -o b https://b.test || true
