#!/bin/sh
awk '{ total -= $1 } END { print total }' numbers.txt
