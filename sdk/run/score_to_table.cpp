#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "lamina/error.hpp"
#include "lamina/scoring.hpp"
#include "sdk/run/outline.hpp"
#include "sdk/run/result_rows.hpp"
#include "sdk/run/scorer.hpp"
#include "sdk/table/reader.hpp"

namespace lamina {

ScoredTable writeScores(Scorer& scorer, const std::filesystem::path& table) {
  const Entrance& entrance = scorer.entrance();
  std::vector<TableColumn> columns = entrance.intake().keptColumns();
  UniqueNames names;
  for (TableColumn& column : columns) {
    column.name = names.take(column.name);
  }
  const bool isOfRows =
      entrance.intake().cells() != nullptr ? !scorer.options().series.areGiven() : columns.empty();
  const bool numbersRows =
      isOfRows && std::ranges::any_of(wholeOutputsOf(entrance.outline()), hasRows);
  if (numbersRows) {
    columns.insert(columns.begin(), {names.take("row"), TableColumn::Kind::Whole});
  }
  const ResultRows results(entrance.outline(), names);
  for (size_t i = 0; i < results.columns().size(); ++i) {
    columns.push_back({results.columns()[i].name, results.kindOf(i)});
  }

  const ScoredBlock& block = scorer.block();
  ResultTally tally;
  std::mutex tallying;
  const auto giveRows = [&](const RowPiece& piece, const RowSink& sink) {
    ResultRows rows = results;
    std::vector<Cell> cells(columns.size());
    for (size_t sample = piece.first; sample < piece.end; ++sample) {
      rows.start(block, sample);
      auto cell = cells.begin();
      if (numbersRows) {
        *cell++ = block.indexOf(sample) + 1;
      }
      cell = std::ranges::transform(block.keptOf(sample), cell, cellOf).out;
      for (int64_t row = 0; row < rows.rows(); ++row) {
        for (size_t i = 0; Cell& result : std::span(cell, cells.end())) {
          result = rows.cell(i++, row);
        }
        sink(cells);
      }
    }
    const std::scoped_lock lock(tallying);
    tally.add(rows.tally());
  };
  writeTable(table, columns, {[&] { return scorer.next() ? block.size() : 0; }, giveRows});

  ScoredTable scored{.rows = tally.rows,
                     .unscored = scorer.unscored(),
                     .notes = scorer.notes(),
                     .hasRowsOfBoxes = results.hasBoxes()};
  std::ranges::move(tally.notes(), std::back_inserter(scored.notes));
  std::ranges::transform(columns, std::back_inserter(scored.columns), &TableColumn::name);
  return scored;
}

ScoredTable scoreToTable(const LayerModel& model, const std::multimap<std::string, Samples>& inputs,
                         const std::filesystem::path& table, const ScoreOptions& options) {
  if (!isTable(table)) {
    throw Error(fmt::format("the table '{}' needs a name that ends in .csv, .tsv or .parquet",
                            table.string()));
  }
  requireNoInput(table, inputs);
  Entrance entrance(model, inputs, options.keep, options.series);
  Scorer scorer(entrance, options);
  return writeScores(scorer, table);
}

}  // namespace lamina
