#include "pt-export/formats/flame_svg.h"

#include <inttypes.h>
#include <math.h>

#include "common/util/units.h"
#include "pt-export/analysis/flame_layout.h"
#include "pt-export/formats/quoting.h"

#define WIDTH 1200
#define ROW_HEIGHT 17
#define HEADING_HEIGHT 50
#define NOTE_HEIGHT 18
#define CHARACTER_WIDTH 7.3

struct flamegraph {
	struct output *out;
	const struct flame_picture *picture;
	unsigned top; /* of the highest boxes */
	struct flame_layout layout;
	struct quoter names;
	struct buffer short_name, scratch;
};

/* Each box holds its place as fractions of the whole, so zooming is arithmetic. */
static const char script[] =
	"<script><![CDATA[\n"
	"const boxes = [...document.querySelectorAll('g')].map((g) => ({\n"
	"  g, rect: g.querySelector('rect'), text: g.querySelector('text'),\n"
	"  name: g.querySelector('title').textContent.replace(/ \\([^(]*$/, ''),\n"
	"  left: +g.dataset.left, width: +g.dataset.width}));\n"
	"const full = document.documentElement.viewBox.baseVal.width;\n"
	"function zoom(to) {\n"
	"  for (const box of boxes) {\n"
	"    const left = Math.max((box.left - to.left) / to.width, 0) * full;\n"
	"    const right = Math.min((box.left + box.width - to.left) / to.width, 1) * full;\n"
	"    const room = Math.floor((right - left - 6) / 7.3), letters = [...box.name];\n"
	"    box.g.style.display = right - left > 0.01 ? '' : 'none';\n"
	"    box.rect.setAttribute('x', left);\n"
	"    box.rect.setAttribute('width', Math.max(right - left, 0));\n"
	"    box.text.setAttribute('x', left + 3);\n"
	"    box.text.textContent = letters.length <= room ? box.name\n"
	"      : room < 3 ? '' : letters.slice(0, room - 2).join('') + '..';\n"
	"  }\n"
	"}\n"
	"for (const box of boxes) box.g.onclick = () => zoom(box);\n"
	"document.getElementById('search').onclick = () => {\n"
	"  const word = prompt('Mark the functions whose names contain:');\n"
	"  for (const box of boxes) box.g.classList.toggle('found', !!word && box.name.includes(word));\n"
	"};\n"
	"]]></script>\n";

static void flamegraph_free(struct flamegraph *graph)
{
	flame_layout_free(&graph->layout);
	quoter_free(&graph->names);
	buffer_free(&graph->short_name);
	buffer_free(&graph->scratch);
}

/* As much of the name as fits, cut between characters. */
static void put_short_name(struct flamegraph *graph, const char *name, double width)
{
	size_t room = width > 6 ? (size_t)((width - 6) / CHARACTER_WIDTH) : 0, length = 0;
	bool fits = strnlen(name, room + 1) <= room;

	if (!fits && room < 3)
		return;
	for (size_t shown = 0; name[length] && (fits || shown < room - 2); shown++)
		length += max_u64(printable_length(name + length), 1);
	graph->short_name.size = graph->scratch.size = 0;
	buffer_printf(&graph->short_name, "%.*s%s", (int)length, name, fits ? "" : "..");
	quote_xml(&graph->scratch, buffer_text(&graph->short_name));
	output_text(graph->out, buffer_text(&graph->scratch));
}

/* Functions are warm, and time outside the trace is blue. */
static void put_colour(struct output *out, const char *name)
{
	uint64_t hash = 0;

	for (const char *at = name; *at; at++)
		hash = hash_u64(hash * 31 + (uint8_t)*at);
	if (*name == '[')
		output_printf(out, "rgb(140,%u,235)", 170 + (unsigned)(hash % 40));
	else
		output_printf(out, "rgb(%u,%u,%u)", 225 + (unsigned)(hash % 30),
			      110 + (unsigned)(hash >> 8) % 110, 50 + (unsigned)(hash >> 16) % 40);
}

static double change_of(const struct flamegraph *graph, uint32_t path)
{
	double now = (double)graph->layout.places.items[path].total;
	double before = (double)graph->picture->other_totals[path];

	return now == before ? 0 : (now - before) / fmax(now, before);
}

/* Red for growth and blue for shrinkage. The square root keeps small changes visible. */
static void put_change_colour(const struct flamegraph *graph, uint32_t path)
{
	double change = change_of(graph, path);
	unsigned pale = 235 - (unsigned)(165 * sqrt(fabs(change)));

	output_printf(graph->out, "rgb(%u,%u,%u)", change > 0 ? 255 : pale, pale,
		      change < 0 ? 255 : pale);
}

static void put_figures(const struct flamegraph *graph, uint32_t path)
{
	const struct flame_picture *picture = graph->picture;
	uint64_t total = graph->layout.places.items[path].total;
	struct output *out = graph->out;

	if (picture->unit)
		output_printf(out, " (%" PRIu64 " %s", total, picture->unit);
	else
		output_printf(out, " (%s", format_duration(total).text);
	output_printf(out, ", %.2f%%", 100 * flame_share(&graph->layout, total));
	if (picture->other_totals && picture->other_totals[path])
		output_printf(out, "; %+.1f%%",
			      100 * ((double)total / (double)picture->other_totals[path] - 1));
	else if (picture->other_totals)
		output_text(out, "; new");
	output_char(out, ')');
}

static void put_box(struct flamegraph *graph, uint32_t path, const char *name)
{
	const struct flame_place *place = &graph->layout.places.items[path];
	struct output *out = graph->out;
	double left = flame_share(&graph->layout, place->left),
	       width = flame_share(&graph->layout, place->total);
	unsigned top = graph->top + (graph->layout.depth - place->depth) * ROW_HEIGHT;

	output_printf(out, "<g data-left=\"%.9f\" data-width=\"%.9f\"><title>", left, width);
	if (path)
		quoter_write(&graph->names, out,
			     graph->picture->profile->paths.by_id.items[path].name);
	else
		output_text(out, name);
	put_figures(graph, path);
	output_printf(out, "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"",
		      left * WIDTH, top, width * WIDTH, ROW_HEIGHT - 1);
	if (graph->picture->other_totals)
		put_change_colour(graph, path);
	else
		put_colour(out, name);
	output_printf(out, "\"/><text x=\"%.2f\" y=\"%u\">", left * WIDTH + 3, top + 12);
	put_short_name(graph, name, width * WIDTH);
	output_text(out, "</text></g>\n");
}

static void put_heading(struct flamegraph *graph)
{
	const struct flame_picture *picture = graph->picture;
	const char *clock = picture->unit ? "" : picture->caveats.text[CAVEAT_CLOCK];
	const char *notes[CAVEAT_KIND_COUNT + 1];
	unsigned count = 0;

	for (size_t kind = 0; kind < CAVEAT_KIND_COUNT; kind++)
		if (kind != CAVEAT_CLOCK && *picture->caveats.text[kind])
			notes[count++] = picture->caveats.text[kind];
	if (picture->profile->has_uncounted_calls)
		notes[count++] = UNCOUNTED_CALLS_NOTE;
	graph->top = HEADING_HEIGHT + count * NOTE_HEIGHT;

	unsigned height = graph->top + (graph->layout.depth + 1) * ROW_HEIGHT;

	output_printf(
		graph->out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" viewBox=\"0 0 %d %u\" "
		"preserveAspectRatio=\"xMinYMin\">\n"
		"<style>text { font: 12px monospace } g, #search { cursor: pointer } "
		"g:hover rect { stroke: black } .found rect { fill: violet }</style>\n"
		"<rect width=\"%d\" height=\"%u\" fill=\"white\"/>\n"
		"<text x=\"3\" y=\"18\">%s by %s%s%s</text>\n"
		"<text x=\"3\" y=\"36\" fill=\"gray\">%sClick a box to zoom, and the lowest to "
		"zoom out.</text>\n"
		"<text id=\"search\" x=\"%d\" y=\"18\" text-anchor=\"end\">Search</text>\n",
		WIDTH, height, WIDTH, height,
		picture->other_totals ? "Differential flame graph" : "Flame graph",
		picture->unit ? picture->unit : "time", *clock ? "; " : "", clock,
		picture->other_totals ? "Red grew and blue shrank; what is gone has no box. " : "",
		WIDTH - 3);
	for (unsigned i = 0; i < count; i++)
		output_printf(graph->out,
			      "<text x=\"3\" y=\"%u\" fill=\"firebrick\">Note: %s.</text>\n",
			      36 + (i + 1) * NOTE_HEIGHT, notes[i]);
}

int flame_svg_write(struct error *err, struct output *out, const struct flame_picture *picture)
{
	AUTO(flamegraph_free)
	struct flamegraph graph = { out, picture,
				    .names = quoter_init(picture->labels, quote_xml) };

	if (flame_layout_build(err, &graph.layout, picture->profile, picture->labels) < 0)
		return -1;
	put_heading(&graph);
	put_box(&graph, 0, "all");
	ARRAY_EACH(box, &graph.layout.boxes)
		put_box(&graph, box->path, box->name);
	output_text(out, script);
	output_text(out, "</svg>\n");
	if (buffer_check(err, &graph.short_name) < 0 || buffer_check(err, &graph.scratch) < 0)
		return -1;
	return quoter_check(err, &graph.names);
}
