quantgate_layer(reports)
target_link_libraries(quantgate_reports PUBLIC quantgate::core)
quantgate_embed(reports report_assets reports/assets.hpp reports/assets/*)
