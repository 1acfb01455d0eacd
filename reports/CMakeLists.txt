quantgate_layer(reports
  bug_report.cpp
  charts.cpp
  escape.cpp
  html.cpp
  issue_text.cpp
  junit.cpp
  maps.cpp
  markdown.cpp
  table.cpp
  tables.cpp
  terminal.cpp
  transcripts.cpp)
target_link_libraries(quantgate_reports PUBLIC quantgate::core)
quantgate_embed(reports report_assets reports/assets.hpp reports/assets/*)
