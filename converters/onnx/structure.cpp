#include "converters/onnx/structure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "converters/onnx/message_size.hpp"
#include "lamina/error.hpp"
#include "lamina/onnx.hpp"

namespace lamina {
namespace {

/// Smaller tensors are cheaper to copy than to read again.
constexpr int64_t kLargeTensorBytes = 1024;
constexpr int64_t kWindowBytes = 8192;

enum class WireType { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };
enum class Message { Model, Function, Graph, Node, Attribute, Tensor };

// Field numbers, here and below, are those of onnx.proto.
constexpr uint64_t kModelGraph = 7;
constexpr uint64_t kTensorDataType = 2;
constexpr uint64_t kTensorFloatData = 4;
constexpr uint64_t kTensorRawData = 9;
constexpr uint64_t kTensorDoubleData = 10;
constexpr uint64_t kTensorExternalData = 13;
constexpr uint64_t kTensorDataLocation = 14;

struct Nesting {
  Message outer;
  uint64_t field;
  Message inner;
};

/// The ways from a model to its tensors.
constexpr Nesting kNestings[] = {
    {Message::Model, kModelGraph, Message::Graph}, {Message::Model, 25, Message::Function},
    {Message::Function, 7, Message::Node},         {Message::Graph, 1, Message::Node},
    {Message::Graph, 5, Message::Tensor},          {Message::Node, 5, Message::Attribute},
    {Message::Attribute, 5, Message::Tensor},      {Message::Attribute, 6, Message::Graph},
    {Message::Attribute, 11, Message::Graph},
};

struct Field {
  uint64_t number = 0;
  WireType type = WireType::Varint;
  /// Of a varint.
  uint64_t value = 0;
  /// Offsets of the tag, of the content, and past the content.
  int64_t begin = 0;
  int64_t content = 0;
  int64_t end = 0;
};

std::optional<Message> messageIn(Message outer, const Field& field) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.field == field.number && field.type == WireType::Bytes) {
      return nesting.inner;
    }
  }
  return std::nullopt;
}

void appendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    out += static_cast<char>(value | 0x80);
  }
  out += static_cast<char>(value);
}

void appendTag(std::string& out, uint64_t number, WireType type) {
  appendVarint(out, number << 3 | static_cast<uint64_t>(type));
}

void appendBytes(std::string& out, uint64_t number, std::string_view bytes) {
  appendTag(out, number, WireType::Bytes);
  appendVarint(out, bytes.size());
  out += bytes;
}

/// Reads protobuf's wire format through a small window, so that what is skipped is never read.
class WireReader {
 public:
  explicit WireReader(const ByteSource& source) : source_(source), size_(source.size()) {}

  /// The field at `begin`, in a message that ends at `limit`.
  Field fieldAt(int64_t begin, int64_t limit) {
    int64_t at = begin;
    const uint64_t tag = varint(at, limit);
    Field field{.number = tag >> 3, .type = static_cast<WireType>(tag & 7), .begin = begin};
    uint64_t length = 0;
    switch (field.type) {
      case WireType::Varint:
        field.value = varint(at, limit);
        break;
      case WireType::Fixed64:
        length = 8;
        break;
      case WireType::Bytes:
        length = varint(at, limit);
        break;
      case WireType::Fixed32:
        length = 4;
        break;
      default:
        throwDamaged(begin);
    }
    if (field.number == 0) {
      throwDamaged(begin);
    }
    if (std::cmp_greater(length, limit - at)) {
      throwOverrun(begin, limit, length - (limit - at));
    }
    field.content = at;
    field.end = at + static_cast<int64_t>(length);
    return field;
  }

  void appendTo(std::string& out, int64_t begin, int64_t end) {
    while (begin < end) {
      const std::string_view part = from(begin).substr(0, end - begin);
      out += part;
      begin += std::ssize(part);
    }
  }

 private:
  /// At least one byte.
  std::string_view from(int64_t offset) {
    if (offset < windowOffset_ || offset >= windowOffset_ + std::ssize(window_)) {
      window_.resize(std::min(kWindowBytes, size_ - offset));
      windowOffset_ = offset;
      source_.read(offset, std::as_writable_bytes(std::span(window_)));
    }
    return std::string_view(window_).substr(offset - windowOffset_);
  }

  uint64_t varint(int64_t& at, int64_t limit) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      if (at == limit) {
        throwOverrun(at, limit, 1);
      }
      const auto byte = static_cast<uint8_t>(from(at++).front());
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) {
        return value;
      }
    }
    throwDamaged(at);
  }

  [[noreturn]] static void throwDamaged(int64_t offset) {
    throw Error(fmt::format("it is not an ONNX model, or is damaged at byte {}", offset));
  }

  [[noreturn]] void throwOverrun(int64_t offset, int64_t limit, uint64_t missing) {
    // Any bytes are likely to overrun, so only what starts like a model counts as cut short.
    constexpr char kIrVersionTag = 0x08;
    if (limit != size_ || from(0).front() != kIrVersionTag) {
      throwDamaged(offset);
    }
    throw Error(fmt::format("it is truncated: it ends after {} bytes, and lacks at least {} more",
                            size_, missing));
  }

  const ByteSource& source_;
  int64_t size_;
  std::string window_;
  int64_t windowOffset_ = 0;
};

class StructureCopier {
 public:
  explicit StructureCopier(const ByteSource& model) : reader_(model) {}

  std::string take() { return std::move(out_); }

  /// `graphs` counts the graphs around this message.
  void copyFields(Message message, int64_t begin, int64_t end, int graphs) {
    const std::optional<Field> elements =
        message == Message::Tensor ? largeElements(begin, end) : std::nullopt;
    for (int64_t at = begin; at < end;) {
      const Field field = reader_.fieldAt(at, end);
      if (const std::optional<Message> inner = messageIn(message, field)) {
        copyMessage(*inner, field, graphs);
      } else if (!elements || elements->begin != at) {
        copyVerbatim(field);
      }
      at = field.end;
    }
    if (elements) {
      appendReferenceTo(*elements);
    }
  }

 private:
  void copyMessage(Message message, const Field& field, int graphs) {
    if (message == Message::Node && ++nodes_ > kMaxOnnxNodes) {
      throw Error(fmt::format("it has more nodes than the limit of {}", kMaxOnnxNodes));
    }
    if (message == Message::Graph && graphs++ > kMaxOnnxNesting) {
      throw Error(fmt::format("its subgraphs nest deeper than the limit of {}", kMaxOnnxNesting));
    }
    // The new length is known only afterwards, so it gets a varint padded to its greatest width.
    constexpr size_t kLengthBytes = 5;
    appendTag(out_, field.number, WireType::Bytes);
    const size_t lengthAt = out_.size();
    out_.append(kLengthBytes, '\0');
    copyFields(message, field.content, field.end, graphs);
    requireRoom(0);
    size_t length = out_.size() - lengthAt - kLengthBytes;
    for (size_t i = 0; i < kLengthBytes; ++i, length >>= 7) {
      out_[lengthAt + i] = static_cast<char>((length & 0x7F) | (i + 1 < kLengthBytes ? 0x80 : 0));
    }
  }

  void copyVerbatim(const Field& field) {
    requireRoom(field.end - field.begin);
    reader_.appendTo(out_, field.begin, field.end);
  }

  void requireRoom(int64_t bytes) const {
    requireFitsProtobuf(out_.size() + bytes, "even without its weights it");
  }

  /// The one field of a tensor that holds all its elements as they lie in memory, if it is large.
  std::optional<Field> largeElements(int64_t begin, int64_t end) {
    if (end - begin < kLargeTensorBytes) {
      return std::nullopt;
    }
    Field data;
    int dataFields = 0;
    uint64_t type = 0;
    bool external = false;
    for (int64_t at = begin; at < end && dataFields <= 1;) {
      const Field field = reader_.fieldAt(at, end);
      if (field.number == kTensorDataType) {
        type = field.value;
      } else if (field.number == kTensorDataLocation) {
        external = field.value != 0;
      } else if (field.number == kTensorRawData || field.number == kTensorFloatData ||
                 field.number == kTensorDoubleData) {
        data = field;
        ++dataFields;
      }
      at = field.end;
    }
    const auto is = [type](DataType other) { return type == static_cast<uint64_t>(other); };
    const bool suitsType = (data.number == kTensorRawData && !is(DataType::String)) ||
                           (data.number == kTensorFloatData && is(DataType::Float)) ||
                           (data.number == kTensorDoubleData && is(DataType::Double));
    if (dataFields != 1 || external || !suitsType || data.end - data.content < kLargeTensorBytes) {
      return std::nullopt;
    }
    return data;
  }

  void appendReferenceTo(const Field& elements) {
    const auto appendEntry = [this](std::string_view key, std::string_view value) {
      std::string entry;
      appendBytes(entry, 1, key);
      appendBytes(entry, 2, value);
      appendBytes(out_, kTensorExternalData, entry);
    };
    appendEntry("location", kThisFile);
    appendEntry("offset", std::to_string(elements.content));
    appendEntry("length", std::to_string(elements.end - elements.content));
    appendTag(out_, kTensorDataLocation, WireType::Varint);
    appendVarint(out_, 1);  // EXTERNAL
  }

  WireReader reader_;
  std::string out_;
  int64_t nodes_ = 0;
};

}  // namespace

std::string readStructure(const ByteSource& model) {
  StructureCopier copier(model);
  copier.copyFields(Message::Model, 0, model.size(), 0);
  return copier.take();
}

}  // namespace lamina
