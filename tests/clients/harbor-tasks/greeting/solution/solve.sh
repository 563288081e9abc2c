#!/bin/sh
echo "$GREETING" >greeting.txt
