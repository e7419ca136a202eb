#!/usr/bin/env bash
# supervise.sh PORT: runs a program for the test under Wine that listens on 127.0.0.1:PORT.
#
# The test sends words that end in a zero byte: a folder, the program, two arguments of which the
# second may be empty, and then names of signals. It gets one byte when the log exists, one after
# STOP or CONT, and at the end 0 for success or 1. The program is killed if the connection ends.
exec 3<>"/dev/tcp/127.0.0.1/$1" </dev/null
mapfile -d '' -n 4 -u 3 words
cd "${words[0]}" || exit
exec &>log
printf . >&3

"${words[1]}" "${words[2]}" ${words[3]:+"${words[3]}"} 3<&- &
program=$!
{
    while read -r -d '' -u 3 signal; do
        kill -s "$signal" "$program"
        [[ $signal == STOP || $signal == CONT ]] && printf . >&3
    done
    kill -s KILL "$program"
} &
wait "$program"
status=$?
kill $!
printf %d $((status != 0)) >&3
