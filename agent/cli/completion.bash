# shellcheck shell=bash
# Completion for flightrec. `flightrec completion` prints this, then the function that describes the program.

_flightrec_snapshot_ids() {
    local index folder=()
    for ((index = 2; index < COMP_CWORD - 1; index++)); do
        [ "${COMP_WORDS[index]}" = --dir ] && folder=(--dir "${COMP_WORDS[index + 1]}")
    done
    "${COMP_WORDS[0]}" list "${folder[@]}" 2>/dev/null | grep -oE '[0-9]{8}T[0-9]{6}Z-[A-Za-z0-9_.-]+'
}

# Where this offers nothing, bash offers file names.
_flightrec() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local commands='' recipes='' settings='' switches='' valued='' operands='' choices='' files=''
    COMPREPLY=()
    _flightrec_describe "${COMP_WORDS[1]}"
    if [ "$COMP_CWORD" -eq 1 ]; then
        choices=$commands
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        return
    elif [[ " $valued " == *" $previous "* ]]; then
        [ "$previous" = -s ] && choices=$settings && compopt -o nospace 2>/dev/null
    elif [[ $word == -* ]]; then
        choices="$switches $valued"
    else
        [[ $operands == *RECIPE* || $operands == *SCRIPT* ]] && choices=$recipes
        [[ $operands == *INPUT* ]] && choices="latest $(_flightrec_snapshot_ids)"
        [[ $operands == *INPUT* || $operands == *SCRIPT* ]] && files=yes
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    if [ "$files" ] && [ ${#COMPREPLY[@]} -gt 0 ]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$word")
    fi
}

complete -o default -o bashdefault -F _flightrec flightrec
