_dshpm_completion() {
    local COMP_WORDS; read -ra COMP_WORDS <<< "${COMP_LINE:0:COMP_POINT}_"
    local COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[COMP_CWORD]="${COMP_WORDS[COMP_CWORD]%_}"
    local IFS=$'
'
    COMPREPLY=( $( env COMP_WORDS="${COMP_WORDS[*]}" \
                   COMP_CWORD=$COMP_CWORD \
                   _DSHPM_COMPLETE=complete_bash $1 ) )
    return 0
}

complete -o default -F _dshpm_completion dshpm
