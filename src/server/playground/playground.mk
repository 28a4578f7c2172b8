# The playground is served as one page: each "INLINE path" line becomes the file that it names.
# The scripts share one module there, so their imports are dropped.
PLAYGROUND_PARTS := $(shell sed -n 's/.*INLINE \([^ ]*\).*/\1/p' src/server/playground/page.html)

$(BUILD)/playground.html: src/server/playground/page.html $(PLAYGROUND_PARTS)
	@mkdir -p $(@D)
	@awk '$$2 != "INLINE" { print; next } \
	    { while ((getline line <$$3) > 0) if (line !~ /^import /) print line }' $< >$@
