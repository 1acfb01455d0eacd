#include "runners/kernels/adapter/serve.hpp"

#include <iostream>

#include "runners/kernels/backend.hpp"

namespace quantgate {

void serve_requests(const std::function<Message(const Message& request)>& answer) {
  for (std::string line; std::getline(std::cin, line);) {
    const Json fields = Json::parse(line);
    std::string payload(tensor_bytes_after(fields), '\0');
    std::cin.read(payload.data(), std::ssize(payload));
    Message reply;
    try {
      reply = answer({fields.members(), payload.empty() ? Tensors() : from_safetensors(payload)});
    } catch (const Unsupported& reason) {
      reply.fields = {{"unsupported", reason.what()}};
    } catch (const CheckError& trouble) {
      reply.fields = {{"cannot_run", trouble.what()}};
    } catch (const std::exception& error) {
      reply.fields = {{"error", error.what()}, {"restart", true}};
    }
    reply.fields["id"] = fields.at("id");
    std::cout << reply.on_the_wire() << std::flush;
  }
}

}  // namespace quantgate
