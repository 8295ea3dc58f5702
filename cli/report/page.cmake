# Joins the page's three files, and embeds the result in the command.
foreach(kind html css js)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page.${kind})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT report_page.cpp @ONLY CONTENT [[
#include "report/report.h"
std::string_view ingot::cli::report_page() { return R"page(@page@)page"; }
]])
target_sources(ingot_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.cpp)
target_include_directories(ingot_cli PRIVATE .)
