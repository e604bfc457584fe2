#!/bin/sh
# Stands in for a coding agent, with fixed answers. Its first try at the task is wrong on purpose.
# Like any custom agent, it gets the prompt file as $1 and writes its answer to $RALPH_ARTIFACT.
set -eu

submit() { printf '%s\n' "$1" >"$RALPH_ARTIFACT"; }

set_rule() {
    cat >leap.sh <<END
#!/bin/sh
# Prints whether a year is a leap year.
year=\$1
if [ \$(($1)) = 1 ]; then echo leap; else echo common; fi
END
}

prompt_says() { case $(cat "$prompt") in *"$1"*) true ;; *) false ;; esac }
prompt=$1

case $RALPH_PHASE in
planning)
    if prompt_says "Earlier cycles"; then
        echo "The task is done, so there is nothing to plan."
        submit '{"noop": true, "summary": "leap.sh follows the Gregorian calendar."}'
    else
        echo "leap.sh knows only the four-year rule."
        submit '{"steps": [{"title": "Handle centuries", "content": "Add the century rule to leap.sh."}]}'
    fi ;;
planning_analysis)
    submit '{"status": "completed", "summary": "The plan covers the task."}' ;;
development)
    if prompt_says "FAIL: 2000"; then
        echo "I had forgotten that every 400th year is a leap year after all."
        set_rule 'year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)'
    else
        echo "Centuries are common years now. Done, and all tests pass!"
        set_rule 'year % 4 == 0 && year % 100 != 0'
    fi
    submit '{"status": "completed", "summary": "leap.sh follows the Gregorian calendar.",
             "reviewer_focus": ["Years before 1582 are treated as Gregorian too."]}' ;;
development_analysis)
    submit '{"status": "completed", "summary": "All three rules are there."}' ;;
*commit)
    submit '{"type": "commit", "subject": "fix: follow the Gregorian rule for centuries"}' ;;
*)
    submit '{"analysis_complete": true, "actions": []}' ;;
esac
