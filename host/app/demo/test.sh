#!/bin/sh
status=0
expect() {
    answer=$(./leap.sh "$1")
    [ "$answer" = "$2" ] || { echo "FAIL: $1 is a $2 year, but leap.sh says $answer"; status=1; }
}
expect 2023 common
expect 2024 leap
expect 1900 common
expect 2000 leap
exit $status
