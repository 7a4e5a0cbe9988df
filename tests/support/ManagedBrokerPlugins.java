import java.io.IOException;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Broker plugins that enforce the restrictions of managed Kafka services. */
public class ManagedBrokerPlugins {
    /** Restricts topics named "capped*" to EDITABLE_KEYS, 2 MiB messages and 8 partitions. */
    public static class TopicPolicy implements CreateTopicPolicy {
        private static final Set<String> EDITABLE_KEYS =
                Set.of("cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms");

        @Override
        public void validate(RequestMetadata request) {
            if (!request.topic().startsWith("capped")) {
                return;
            }
            if (!EDITABLE_KEYS.containsAll(request.configs().keySet())
                    || Integer.parseInt(request.configs().getOrDefault("max.message.bytes", "0")) > 2 << 20) {
                throw new PolicyViolationException("The config is not allowed.");
            }
            if (request.numPartitions() > 8) {
                throw new PolicyViolationException("The partition count is not allowed.");
            }
        }

        @Override
        public void configure(Map<String, ?> config) {}

        @Override
        public void close() {}
    }

    /** Kafka's own token validation, which also requires two SASL extensions. */
    public static class TokenValidator extends OAuthBearerValidatorCallbackHandler {
        @Override
        public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
            super.handle(callbacks);
            var expected = Map.of("logicalCluster", "lkc-1", "identityPoolId", "pool-1");
            for (var callback : callbacks) {
                if (callback instanceof OAuthBearerExtensionsValidatorCallback extensions
                        && !extensions.inputExtensions().map().equals(expected)) {
                    extensions.error("logicalCluster", "Unknown cluster.");
                }
            }
        }
    }
}
