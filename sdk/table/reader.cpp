#include "sdk/table/reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/file_source.hpp"
#include "base/text.hpp"
#include "sdk/table/cells.hpp"
#include "sdk/table/stream.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using duckdb::Query;

constexpr std::string_view kDelimiters = ",;\t|";
constexpr int64_t kMostTitleRows = 100;
/// A block takes no further row once it has so much text.
constexpr int64_t kBytesInABlock = 16 << 20;
constexpr size_t kNamesShown = 8;

std::unique_ptr<File> openToRead(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    throwFileError("read", path, errno);
  }
  return std::make_unique<File>(descriptor, path);
}

void requireUtf8(std::string_view row) {
  if (!isUtf8(row)) {
    throw Error("it is not UTF-8 text; save it as UTF-8");
  }
}

bool areBlank(std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return unpadded(cell).empty(); });
}

std::string joined(std::string words) {
  std::ranges::replace(words, ' ', '_');
  return words;
}

/// The decimal mark of a number that can be read in only one way.
std::optional<char> markIn(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) {
    return std::nullopt;
  }
  const bool withPoint = numberIn(cell, '.').has_value();
  if (withPoint == numberIn(cell, ',').has_value()) {
    return std::nullopt;
  }
  return withPoint ? '.' : ',';
}

/// Without a unit or a currency.
std::string_view figuresOf(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_of(kDigits), cell.size()));
  return cell.substr(0, cell.find_last_of(kDigits) + 1);
}

template <class Action>
auto aboutFile(const fs::path& path, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read '{}': {}", path.string(), error.what()));
  }
}

}  // namespace

bool isTable(const fs::path& file) {
  const std::string extension = extensionOf(file);
  return extension == ".csv" || extension == ".tsv" || extension == ".txt" ||
         extension == ".parquet";
}

std::string listedNames(std::span<const std::string> names) {
  const size_t shown = std::min(names.size(), kNamesShown);
  return fmt::format("'{:.60}'{}", fmt::join(names.first(shown), "', '"),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

TableReader::TableReader(fs::path path, const std::vector<std::string>& wanted, Need need)
    : path_(std::move(path)), bytes_(openFile(path_)) {
  if (extensionOf(path_) == ".parquet") {
    file_ = openToRead(path_);
    database_ = std::make_unique<duckdb::Database>();
  }
  aboutFile(path_, [&] { file_ ? openParquet() : findHeader(wanted); });
  findColumns(wanted, need);
  rewind();
}

void TableReader::openParquet() {
  Query columns(*database_, fmt::format("DESCRIBE FROM read_parquet({})", duckdb::literal(*file_)));
  while (columns.next()) {
    header_.emplace_back(columns.text(0).value_or(""));
    types_.emplace_back(columns.text(1).value_or(""));
  }
}

/// The first row with the most of the names; failing any, the widest, for the message.
void TableReader::findHeader(const std::vector<std::string>& wanted) {
  const std::string start = readPart(*bytes_, 0, kLongestCsvRow);
  if (start.find('\0') != std::string::npos) {
    throw Error("it is not UTF-8 text; save it as CSV in UTF-8");
  }
  std::set<std::string> names;
  for (const std::string& name : wanted) {
    names.insert(joined(folded(name)));
  }
  std::pair<size_t, size_t> best;
  for (const char delimiter : kDelimiters) {
    if (delimiter != kDelimiters.front() && start.find(delimiter) == std::string::npos) {
      continue;
    }
    CsvRows rows(bytes_, delimiter);
    CsvCells splitter;
    for (int64_t row = 0; row <= kMostTitleRows; ++row) {
      rows.release();
      const std::optional<CsvRows::Place> place = rows.next();
      if (!place) {
        break;
      }
      requireUtf8(rows.text(*place));
      std::vector<std::string> cells;
      std::set<std::string> found;
      for (const std::string_view cell : splitter.split(rows.text(*place), delimiter)) {
        std::string name = joined(folded(cells.emplace_back(unpadded(cell))));
        if (names.contains(name)) {
          found.insert(std::move(name));
        }
      }
      const size_t filled = cells.size() - std::ranges::count(cells, "");
      if (const std::pair merit(found.size(), filled); merit > best) {
        best = merit;
        header_ = std::move(cells);
        delimiter_ = delimiter;
        rowsAbove_ = row + 1;
      }
      if (found.size() == names.size()) {
        break;
      }
    }
  }
  if (header_.empty()) {
    throw Error("it is empty");
  }
}

void TableReader::findColumns(const std::vector<std::string>& wanted, Need need) {
  std::map<std::string, std::vector<size_t>> places;
  for (size_t i = 0; i < header_.size(); ++i) {
    places[folded(header_[i])].push_back(i);
  }
  // "Debt Ratio" serves for debt_ratio, unless it is wanted under its own name.
  std::set<std::string> own;
  for (const std::string& name : wanted) {
    own.insert(folded(name));
  }
  std::map<std::string, std::vector<size_t>> spare;
  for (const auto& [name, found] : places) {
    if (!own.contains(name)) {
      std::ranges::copy(found, std::back_inserter(spare[joined(name)]));
    }
  }
  std::vector<std::string> absent;
  size_t firstAbsent = 0;
  for (const std::string& name : wanted) {
    std::vector<size_t>& alike = places[folded(name)];
    alike = alike.empty() ? std::exchange(spare[joined(folded(name))], {}) : alike;
    std::vector<size_t> found = alike;
    const auto differs = [&](size_t place) { return header_[place] != name; };
    if (!std::ranges::all_of(found, differs)) {
      std::erase_if(found, differs);
    }
    if (found.size() > 1) {
      throw Error(
          fmt::format("'{}' has {} columns named '{}'", path_.string(), found.size(), name));
    }
    if (found.empty()) {
      firstAbsent = absent.empty() ? places_.size() : firstAbsent;
      absent.push_back(name);
    }
    places_.push_back(found.empty() ? kAbsent : found.front());
  }
  if (!absent.empty() && need == Need::All) {
    throw MissingColumns(fmt::format("'{}' has no column {}; its header has {}", path_.string(),
                                     listedNames(absent), listedNames(header_)),
                         firstAbsent);
  }
}

std::vector<std::string> TableReader::otherColumns() const {
  const std::set<size_t> wanted(places_.begin(), places_.end());
  std::vector<std::string> names;
  for (size_t place = 0; place < header_.size(); ++place) {
    if (!wanted.contains(place) && !header_[place].empty()) {
      names.push_back(header_[place]);
    }
  }
  return names;
}

std::string TableReader::folded(std::string_view name) {
  name = unpadded(name);
  if (std::ranges::all_of(name, [](unsigned char c) { return c <= INT8_MAX; })) {
    return lowered(name);
  }
  if (!database_) {
    database_ = std::make_unique<duckdb::Database>();
  }
  Query query(*database_, fmt::format("SELECT lower(nfc_normalize({}))", duckdb::literal(name)));
  query.next();
  return std::string(query.text(0).value_or(""));
}

std::unique_ptr<CsvRows> TableReader::csvBelowHeader() const {
  auto rows = std::make_unique<CsvRows>(bytes_, delimiter_);
  for (int64_t row = 0; row < rowsAbove_; ++row) {
    rows->next();
    rows->release();
  }
  return rows;
}

std::unique_ptr<duckdb::Rows> TableReader::parquetRows(bool withEveryText) const {
  std::vector<std::string> cells;
  const std::set<size_t> wanted(places_.begin(), places_.end());
  for (size_t place = 0; place < header_.size(); ++place) {
    const bool isRead = wanted.contains(place) || (withEveryText && holdsText(place));
    // Without names of their own, DuckDB takes quadratic time to tell the columns apart.
    cells.push_back(
        fmt::format("{}::VARCHAR AS c{}", isRead ? fmt::format("#{}", place + 1) : "NULL", place));
  }
  return std::make_unique<duckdb::Stream>(
      *database_, fmt::format("SELECT {} FROM read_parquet({})", fmt::join(cells, ", "),
                              duckdb::literal(*file_)));
}

std::string TableReader::type(size_t column) const {
  return types_.empty() ? "VARCHAR" : types_[places_[column]];
}

size_t TableReader::nextBlock(size_t most) {
  rowsBefore_ += static_cast<int64_t>(std::exchange(blockSize_, 0));
  blockSize_ =
      aboutFile(path_, [&] { return csv_ ? nextCsvBlock(most) : parquet_->nextRows(most); });
  return blockSize_;
}

bool TableReader::next() {
  if (nextBlock(1) == 0) {
    return false;
  }
  current_.read(0);
  return true;
}

void TableReader::rewind() {
  parquet_.reset();
  aboutFile(path_, [&] {
    if (file_) {
      parquet_ = parquetRows();
    } else {
      csv_ = csvBelowHeader();
    }
  });
  rowsBefore_ = emptyRows_ = emptyLines_ = 0;
  blockSize_ = 0;
  endsWithinQuotes_ = false;
}

void TableReader::moveTo(int64_t row) {
  while (this->row() < row) {
    if (!next()) {
      throw Error(fmt::format("'{}' has changed while it was read", path_.string()));
    }
  }
}

bool TableReader::isEmptyRow(std::string_view text) {
  const auto shows = [&](char c) { return c > ' ' && c < '\x7F' && c != delimiter_ && c != '"'; };
  if (std::ranges::any_of(text, shows)) {
    return false;
  }
  const std::vector<std::string_view>& cells = maybeEmpty_.split(text, delimiter_);
  // As pandas writes a missing value of a single column.
  const bool isTwoQuotes = header_.size() == 1 && cells.size() == 1 && cells.front().empty();
  return !isTwoQuotes && areBlank(cells);
}

size_t TableReader::nextCsvBlock(size_t most) {
  csvBlock_.clear();
  while (csvBlock_.size() < most) {
    if (csvBlock_.empty()) {
      csv_->release();
    }
    std::optional<CsvRows::Place> place;
    try {
      place = csv_->next();
    } catch (const Error&) {
      if (csvBlock_.empty()) {
        throw;
      }
      // The rows above may hold an earlier error. The next block meets this one again.
    }
    if (!place) {
      break;
    }
    emptyLines_ += header_.size() == 1 ? place->emptyLines : 0;
    if (!isEmptyRow(csv_->text(*place))) {
      csvBlock_.push_back(*place);
      endsWithinQuotes_ = place->isOpen;
    } else if (emptyRows_++ == 0) {
      rowAboveFirstEmpty_ = rowsBefore_ + std::ssize(csvBlock_);
    }
    if (!csvBlock_.empty() && place->offset - csvBlock_.front().offset >= kBytesInABlock) {
      break;
    }
  }
  if (csvBlock_.empty() && endsWithinQuotes_) {
    throw Error(fmt::format("a quote in row {} is never closed", rowsBefore_));
  }
  return csvBlock_.size();
}

TableReader::Marks TableReader::seekMarks() const {
  Marks marks;
  const auto tells = [&](const auto& cellAt) {
    for (const size_t place : numeric_) {
      if (const auto mark = markIn(cellAt(place)); mark && holdsText(place)) {
        marks = {.told = mark};
        return true;
      }
    }
    // Another column may hold anything, such as the list 1,2. So it can only raise a doubt.
    for (size_t place = 0; !marks.doubt && place < header_.size(); ++place) {
      const std::string_view cell = cellAt(place);
      if (holdsText(place) && markIn(figuresOf(cell)).value_or(usualMark()) != usualMark()) {
        marks.doubt.emplace(place, cell);
      }
    }
    return false;
  };
  if (file_) {
    const auto rows = parquetRows(/*withEveryText=*/true);
    while (rows->next() && !tells([&](size_t place) { return rows->text(place).value_or(""); })) {
    }
    return marks;
  }
  CsvCells splitter;
  for (const auto rows = csvBelowHeader(); const auto row = rows->next(); rows->release()) {
    const std::vector<std::string_view>& cells = splitter.split(rows->text(*row), delimiter_);
    if (tells([&](size_t place) { return place < cells.size() ? cells[place] : ""; })) {
      break;
    }
  }
  return marks;
}

const TableReader::Marks& TableReader::marks() const {
  if (!hasMarks_) {
    const std::scoped_lock lock(seeking_);
    if (!hasMarks_) {
      marks_ = aboutFile(path_, [&] { return seekMarks(); });
      hasMarks_ = true;
    }
  }
  return marks_;
}

std::vector<std::string> TableReader::notes() const {
  std::vector<std::string> notes;
  if (emptyRows_ > 0) {
    notes.push_back(fmt::format(
        "passed over {} of empty cells, the first below {}, so later rows move up; to score such "
        "a row, write NA in it",
        counted(emptyRows_, "row"),
        rowAboveFirstEmpty_ == 0 ? "the header" : fmt::format("row {}", rowAboveFirstEmpty_)));
  }
  if (emptyLines_ > 0) {
    notes.push_back(fmt::format(
        "passed over {} of the only column, so later rows move up; for a missing value, write NA",
        counted(emptyLines_, "empty row")));
  }
  return notes;
}

void TableRow::read(size_t index) {
  index_ = index;
  row_ = reader_.rowsBefore_ + static_cast<int64_t>(index) + 1;
  if (reader_.csv_) {
    aboutFile(reader_.path_, [&] {
      const std::string_view line = reader_.csv_->text(reader_.csvBlock_[index]);
      requireUtf8(line);
      if (csv_.split(line, reader_.delimiter_).size() != reader_.header_.size()) {
        requireWidth();
      }
    });
  }
}

/// A row may have further cells that are blank, and lack those under no name.
void TableRow::requireWidth() const {
  const std::span cells(csv_.cells());
  const std::vector<std::string>& header = reader_.header_;
  for (size_t place = header.size(); place-- > cells.size();) {
    if (!header[place].empty()) {
      throw Error(fmt::format("row {} ends before column '{}'", row_, header[place]));
    }
  }
  if (cells.size() <= header.size() || areBlank(cells.subspan(header.size()))) {
    return;
  }
  if (const std::string both = fmt::format("{},{}", cells[0], cells[1]);
      header.size() == 1 && reader_.delimiter_ == ',' && areBlank(cells.subspan(2)) &&
      numberIn(both, ',')) {
    throw Error(
        fmt::format("row {} has more cells than the header; if '{:.60}' is one number with a "
                    "decimal comma, write decimal points, or end the header with a semicolon",
                    row_, both));
  }
  throw Error(
      fmt::format("row {} has more cells than the header; put a cell that holds {:?} in "
                  "quotes, and close every quote",
                  row_, reader_.delimiter_));
}

std::optional<std::string_view> TableRow::text(size_t column) const {
  const size_t place = reader_.places_[column];
  if (!reader_.csv_) {
    return reader_.parquet_->text(place, index_);
  }
  return place < csv_.cells().size() ? std::optional(csv_.cells()[place]) : std::nullopt;
}

char TableRow::decimalMarkOf(size_t column, std::string_view cell) const {
  if (!reader_.holdsText(reader_.places_[column]) ||
      std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) {
    return '.';
  }
  const auto& [told, doubt] = reader_.marks();
  const char mark = told.value_or(reader_.usualMark());
  if (!told && (doubt || cell.find(mark) == std::string_view::npos) && numberIn(cell, mark)) {
    const std::string why = doubt ? fmt::format("as column '{}' has '{:.60}'",
                                                reader_.header_[doubt->first], doubt->second)
                                  : "and no other cell tells which";
    fail(column, fmt::format("'{}' may have decimals or thousands, {}; write nothing between "
                             "thousands, or a 0 after three decimals",
                             cell, why));
  }
  return mark;
}

template <class Number>
Number TableRow::number(size_t column) const {
  const std::string_view cell = unpadded(text(column).value_or(""));
  if (cell.empty() || cell == ".") {
    return std::numeric_limits<Number>::quiet_NaN();
  }
  const char mark = decimalMarkOf(column, cell);
  if (const std::optional<Number> value = numberIn<Number>(cell, mark)) {
    return *value;
  }
  if (spellsMissing(cell)) {
    return std::numeric_limits<Number>::quiet_NaN();
  }
  if (const std::string word = lowered(cell); word == "true" || word == "false") {
    return word == "true" ? 1 : 0;
  }
  fail(column,
       fmt::format("'{:.60}' is no number{}", cell,
                   numberIn(cell, mark == '.' ? ',' : '.')
                       ? fmt::format(" here, as other cells have '{}' before their decimals", mark)
                       : ""));
}

template double TableRow::number(size_t) const;
template long double TableRow::number(size_t) const;

void TableRow::fail(size_t column, std::string_view cause) const {
  throw Error(fmt::format("'{}', row {}, column '{}': {}", reader_.path().string(), row_,
                          reader_.name(column), cause));
}

}  // namespace lamina
