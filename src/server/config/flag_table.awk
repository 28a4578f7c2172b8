# Turns the output of `convd --help` into the table in docs/configuration.md.
function finish_row() {
    if (usage)
        printf "| `%s` | %s |%s |\n", usage, fallback, meaning
}
BEGIN { print "| Flag | Default | Meaning |\n|---|---|---|" }
/^  --/ {
    finish_row()
    gsub(/\|/, "\\|")
    usage = $1 (NF > 1 ? " " $2 : "")
    fallback = $3 == "(default" ? "`" substr($4, 1, length($4) - 1) "`" : ""
    meaning = ""
}
/^      / { meaning = meaning substr($0, 6) }
END { finish_row() }
