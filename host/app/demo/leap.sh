#!/bin/sh
# Prints whether a year is a leap year.
year=$1
if [ $((year % 4 == 0)) = 1 ]; then echo leap; else echo common; fi
