# cmake -DPROGRAM=<path> -DVERSION=<version> -DPAGE=<file> -P ManPage.cmake
#
# Writes a program's manual page from its -help, so that the two cannot differ.
execute_process(COMMAND ${PROGRAM} -help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
get_filename_component(name ${PROGRAM} NAME)
string(TOUPPER ${name} title)

string(REPLACE "\\" "\\e" help "${help}")
string(REPLACE "-" "\\-" help "${help}")
string(REPLACE "'" "\\(aq" help "${help}")
string(REGEX MATCH "^Usage: ([^\n]*)\n\n(([^\n]+\n)+)(.*)\nExamples:\n(.*)" parts "${help}")
if(NOT parts)
  message(FATAL_ERROR "${name} -help does not have a usage line, a summary, flags and examples")
endif()
set(usage "${CMAKE_MATCH_1}")
set(summary "${CMAKE_MATCH_2}")
set(flags "\n${CMAKE_MATCH_4}")
set(examples "${CMAKE_MATCH_5}")
string(REPLACE "\n" " " gist "${summary}")
string(REGEX REPLACE "\\. .*" "" gist "${gist}")

# A flag's text follows after two spaces, on the next line, or at its column after one space.
string(REGEX REPLACE "\n   +" "  " flags "${flags}")
string(REGEX REPLACE "\n  (\\\\-[^ \n]+( [^ \na-z][^ \n]*)?) +([^\n]*)" "\n.TP\n\\\\fB\\1\\\\fR\n\\\\&\\3" flags "${flags}")
string(REGEX REPLACE "\n\n([^\n.][^\n]*):\n" "\n.SS \"\\1\"\n" flags "${flags}")
string(REGEX REPLACE "\n\n+" "\n" flags "${flags}")

set(others nncc nncc-run nncc-test)
list(REMOVE_ITEM others ${name})
list(JOIN others "(1), " others)
file(WRITE ${PAGE} ".TH ${title} 1 \"\" \"nncc ${VERSION}\"
.SH NAME
${name} \\- ${gist}
.SH SYNOPSIS
${usage}
.SH DESCRIPTION
${summary}.SH OPTIONS
A flag takes one dash or two, and its value after = or as the next argument.${flags}.SH EXIT STATUS
0 when done; 1 when the model or the data was refused, or a comparison failed; 2 on wrong usage.
.SH EXAMPLES
.nf
${examples}.fi
.SH SEE ALSO
${others}(1), and the manual in share/doc/nncc.
")
