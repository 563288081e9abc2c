#!/bin/sh
sed -i 's/-=/+=/' total.sh
