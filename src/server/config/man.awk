# Turns the output of `convd --help` into the man page. Set `version` and `date`.
BEGIN {
    printf ".TH CONVD 1 \"%s\" \"convd %s\" \"User Commands\"\n", date, version
    print ".SH NAME\nconvd \\- convolution compute service"
}
{ gsub(/-/, "\\-") }
/^Usage: / { print ".SH SYNOPSIS\n.B convd\n[\\fIFLAG\\fR]...\n.SH DESCRIPTION"; getline; next }
/^$/ { gap = 1; next }
/^Flags:/ { print ".SH OPTIONS"; gap = 0; next }
/^  \\-/ { $1 = "\\fB" $1 "\\fR"; print ".TP\n" $0; next }
{ if (gap) print ".PP"; gap = 0; sub(/^ +/, ""); print }
END {
    print ".SH SIGNALS"
    print ".TP\n.BR SIGTERM \", \" SIGINT\nDrain and exit. A second SIGINT cuts the drain short."
    print ".TP\n.B SIGHUP\nReload the token file, and the TLS certificate and key."
    print ".SH EXIT STATUS\n0 after a drain, and 2 if a setting is bad."
    print "1 if a start may work later, as on a busy port."
    print ".SH SEE ALSO\n.BR convctl (1)"
}
