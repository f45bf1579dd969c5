# shellcheck shell=bash
# Bash completion for the four tools. Options and their values come from each tool's --help.

# Prints "OPTION VALUE" for each spelling of each option of the command in "$@".
_pt_tools_options() {
	"$@" --help 2>/dev/null |
		sed -nE 's/^  (-(.),|   ) (--[a-z0-9-]+)( [^ ]+)?.*/\3\4\n-\2\4/p' | grep -vE '^-( |$)'
}

_pt_tools_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_pt_tools_offer_value() {
	local value=$1 word=$2 pids

	case $value in
	[[:lower:]]*'|'*) _pt_tools_offer -W "${value//|/ }" -- "$word" ;;
	DIR*) _pt_tools_offer -d -- "$word" ;;
	FILE*) _pt_tools_offer -f -- "$word" ;;
	PID*)
		pids=(/proc/[0-9]*)
		_pt_tools_offer -W "${pids[*]#/proc/}" -- "$word"
		;;
	esac
}

_pt_tools() {
	local word=$2 previous=$3 command=("$1") subcommands='' options value index

	COMPREPLY=()
	compopt -o filenames 2>/dev/null
	for ((index = 1; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			[[ $1 == *pt-record && $previous == -- ]] && _pt_tools_offer -c -- "$word"
			_pt_tools_offer -f -- "$word"
			return
		fi
	done
	if [[ $1 == *pt-record ]]; then
		subcommands='run attach info verify check pack unpack prune'
		if ((COMP_CWORD > 1)) && [[ " $subcommands " == *" ${COMP_WORDS[1]} "* ]]; then
			command+=("${COMP_WORDS[1]}")
		fi
	fi
	# Bash splits --option=value at the sign.
	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
	options=$(_pt_tools_options "${command[@]}")
	value=$(awk -v option="$previous" '$1 == option || $1 == "-" option { print $2; exit }' <<<"$options")
	if [[ $value ]]; then
		_pt_tools_offer_value "$value" "$word"
	elif [[ $word == -* ]]; then
		_pt_tools_offer -W "$(grep -o '^--[^ ]*' <<<"$options")" -- "$word"
	elif [[ $subcommands ]] && ((COMP_CWORD == 1)); then
		_pt_tools_offer -W "$subcommands" -- "$word"
	else
		_pt_tools_offer -f -- "$word"
	fi
}

complete -F _pt_tools pt-record pt-decode pt-symbolize pt-export
