import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topic settings as MSK Serverless does, or for a topic named confluent.*, as Confluent Cloud does. */
public class HostedPolicy implements CreateTopicPolicy {
    private static final Set<String> EDITABLE = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms");

    private static boolean confluentAllows(String name, String value) {
        return switch (name) {
            case "segment.bytes" -> Long.parseLong(value) >= 52_428_800;
            case "min.cleanable.dirty.ratio" -> false;
            default -> true;
        };
    }

    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("__")) {
            return;
        }
        request.configs().forEach((name, value) -> {
            if (!(request.topic().startsWith("confluent.") ? confluentAllows(name, value) : EDITABLE.contains(name))) {
                throw new PolicyViolationException(name + " cannot be set to " + value);
            }
        });
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
