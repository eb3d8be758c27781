// Writing JSON. Only whole numbers are formatted, since the program's locale may have decimal commas.
#pragma once

#include <string>

namespace afcore::json {

inline void append(std::string &items, const std::string &item)
{
	items += items.empty() ? item : "," + item;
}

template<typename... Numbers>
std::string numbers(Numbers... values)
{
	std::string items;
	(append(items, std::to_string(static_cast<long long>(values))), ...);
	return "[" + items + "]";
}

// Tuning keys and numbers are plain ASCII, so anything else is left out.
inline std::string text(std::string value)
{
	std::erase_if(value, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; });
	return '"' + value + '"';
}

// A node of libcamera's parsed tuning file, with each scalar as text.
template<typename Node>
std::string tree(const Node &node)
{
	std::string items;
	if (node.isDictionary()) {
		for (const auto &[key, value] : node.asDict())
			append(items, text(key) + ":" + tree(value));
		return "{" + items + "}";
	}
	if (node.isList()) {
		for (const auto &value : node.asList())
			append(items, tree(value));
		return "[" + items + "]";
	}
	return text(node.template get<std::string>().value_or(""));
}

// Rows, columns, then whatever `cell` makes of each region.
template<typename Regions, typename Cell>
std::string grid(const Regions &regions, Cell cell)
{
	std::string items = std::to_string(regions.size().height);
	append(items, std::to_string(regions.size().width));
	for (unsigned int i = 0; i < regions.numRegions(); i++)
		append(items, std::to_string(cell(regions.get(i).val)));
	return "[" + items + "]";
}

} // namespace afcore::json
